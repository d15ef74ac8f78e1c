/* error.h: the one error convention.
 *
 * A function that can fail returns a negative errno, and otherwise 0 or a count. The layer that
 * knows the details leaves a message here. Those above add what they were doing, and whoever knows
 * the next step adds it as a hint. The command prints the whole once. Code decides by the errno,
 * never by the text. Each thread has its own error. */
#pragma once

#include <stdbool.h>

/* The exit statuses that belong to reprise itself, as in env(1). */
enum { EXIT_REPRISE_FAILED = 125, EXIT_CANNOT_EXECUTE = 126, EXIT_NOT_FOUND = 127 };

#define ERROR_FORMAT(index) __attribute__((format(printf, index, (index) + 1)))

/* These begin a new error, and return -code or -errno. The second appends ": " and errno's text.
 * An errno that a resource limit can cause gets the hint for that limit. */
int error_set(int code, const char *format, ...) ERROR_FORMAT(2);
int error_from_errno(const char *format, ...) ERROR_FORMAT(1);

/* These return `status`, and change the error only if that is a failure. The first puts its text
 * and ": " ahead of the message. The second replaces the hint, and the third gives one only if
 * there is none. */
int error_prepend(int status, const char *format, ...) ERROR_FORMAT(2);
int error_hint(int status, const char *format, ...) ERROR_FORMAT(2);
#define error_fallback_hint(status, ...)                                                           \
    ({                                                                                             \
        int hinted_status = (status);                                                              \
        error_has_hint() ? hinted_status : error_hint(hinted_status, __VA_ARGS__);                 \
    })

bool error_has_hint(void);

/* The message, and then the hint: after "; ", or as it is if it starts a new line. */
const char *error_message(void);

/* For cleaning up after a failure: the error is as it was again at the end of the scope. */
#define AUTO_KEEP_ERROR                                                                            \
    __attribute__((cleanup(error_restore), unused)) struct error *kept_error = error_save()
struct error *error_save(void);
void error_restore(struct error **saved);

#ifdef __clang_analyzer__
/* The analyser sees one file at a time, and would follow paths on which these succeed. */
static inline int error_assume_negative(int status) {
    return status < 0 ? status : -1;
}
static inline int error_assume_same(int status, int result) {
    (void)result;
    return status;
}
#define error_set(...) error_assume_negative(error_set(__VA_ARGS__))
#define error_from_errno(...) error_assume_negative(error_from_errno(__VA_ARGS__))
#define error_prepend(status, ...) error_assume_same(status, error_prepend(0, __VA_ARGS__))
#define error_hint(status, ...) error_assume_same(status, error_hint(0, __VA_ARGS__))
#endif

/* Returns from the caller when `call` fails. For functions that hold nothing to release. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        int try_status = (call);                                                                   \
        if (try_status < 0)                                                                        \
            return try_status;                                                                     \
    } while (0)
