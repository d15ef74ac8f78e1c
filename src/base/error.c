#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/allowance.h"

#undef error_set
#undef error_from_errno
#undef error_prepend
#undef error_hint

enum { MESSAGE_SIZE = 8192, HINT_SIZE = 2048 };

static _Thread_local struct error { char message[MESSAGE_SIZE], hint[HINT_SIZE]; } error;

/* The arguments may point into the error. Unless `rest` is NULL, it follows after ": ". */
__attribute__((format(printf, 3, 0))) static void
store(char *target, size_t size, const char *format, va_list arguments, const char *rest) {
    char text[MESSAGE_SIZE];
    vsnprintf(text, size, format, arguments);
    size_t length = strlen(text);
    if (rest && snprintf(text + length, size - length, ": %s", rest) < 0)
        return;
    memcpy(target, text, strlen(text) + 1);
}

#define STORE(member, format, rest)                                                                \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        store(error.member, sizeof error.member, format, arguments, rest);                         \
        va_end(arguments);                                                                         \
    } while (0)

static int begin(int code) {
    snprintf(error.hint, sizeof error.hint, "%s", allowance_remedy(code));
    return -code;
}

int error_set(int code, const char *format, ...) {
    STORE(message, format, NULL);
    return begin(code);
}

int error_from_errno(const char *format, ...) {
    int code = errno ? errno : EIO;
    STORE(message, format, strerror(code));
    return begin(code);
}

int error_prepend(int status, const char *format, ...) {
    if (status < 0)
        STORE(message, format, error.message);
    return status;
}

int error_hint(int status, const char *format, ...) {
    if (status < 0)
        STORE(hint, format, NULL);
    return status;
}

bool error_has_hint(void) {
    return *error.hint;
}

const char *error_message(void) {
    static _Thread_local char whole[MESSAGE_SIZE + HINT_SIZE + 2];
    const char *joint = *error.hint && *error.hint != '\n' ? "; " : "";
    snprintf(whole, sizeof whole, "%s%s%s", error.message, joint, error.hint);
    return whole;
}

struct error *error_save(void) {
    return alloc_copy(&error, sizeof error);
}

void error_restore(struct error **saved) {
    error = **saved;
    free(*saved);
    *saved = NULL;
}
