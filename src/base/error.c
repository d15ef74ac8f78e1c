#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "base/allowance.h"

#undef error_set
#undef error_from_errno

enum { MESSAGE_SIZE = 8192 };
static _Thread_local char message[MESSAGE_SIZE];

__attribute__((format(printf, 1, 0))) static void store(const char *format, va_list arguments,
                                                        int code, const char *cause) {
    char text[MESSAGE_SIZE - 512]; /* Apart from `message`, which may be an argument. */
    vsnprintf(text, sizeof text, format, arguments);
    /* Any step can meet a limit, and the remedy is always the same. */
    bool has_remedy = strstr(text, "ulimit -") || strstr(text, "vm.max_map_count");
    /* EAGAIN is also what a full pipe gives. */
    bool is_no_limit = code == EAGAIN && !strstr(text, "cannot fork") &&
                       !strstr(text, "cannot start") && !strstr(text, "cannot make a process");
    snprintf(message, sizeof message, "%s%s%s%s", text, cause ? ": " : "", cause ? cause : "",
             has_remedy || is_no_limit ? "" : allowance_remedy(code));
}

int error_set(int code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    store(format, arguments, code, NULL);
    va_end(arguments);
    return -code;
}

int error_from_errno(const char *format, ...) {
    int code = errno ? errno : EIO;
    va_list arguments;
    va_start(arguments, format);
    store(format, arguments, code, strerror(code));
    va_end(arguments);
    return -code;
}

const char *error_message(void) {
    return message;
}
