/* error.h: the one error convention.
 * A function that can fail returns a negative errno, and otherwise 0 or a count. The layer that
 * knows the details leaves a message here; the command prints it once. Messages are per thread. */
#pragma once

/* The exit statuses that belong to reprise itself, as in env(1). */
enum { EXIT_REPRISE_FAILED = 125, EXIT_CANNOT_EXECUTE = 126, EXIT_NOT_FOUND = 127 };

/* Sets the message and returns -code. The arguments may include error_message(). */
int error_set(int code, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Sets the message, followed by ": " and errno's text, and returns -errno. */
int error_from_errno(const char *format, ...) __attribute__((format(printf, 1, 2)));

const char *error_message(void);

#ifdef __clang_analyzer__
/* The analyser sees one file at a time, and would follow paths on which these two succeed. */
static inline int error_assume_negative(int status) {
    return status < 0 ? status : -1;
}
#define error_set(...) error_assume_negative(error_set(__VA_ARGS__))
#define error_from_errno(...) error_assume_negative(error_from_errno(__VA_ARGS__))
#endif

/* Returns from the caller when `call` fails. For functions that hold nothing to release. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        int try_status = (call);                                                                   \
        if (try_status < 0)                                                                        \
            return try_status;                                                                     \
    } while (0)
