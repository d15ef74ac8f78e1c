/* fail.h: fills a tracefmt_error. Each call returns the negative errno that it stored. */
#pragma once

#include "tracefmt.h"

int tf_fail(struct tracefmt_error *error, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The message is followed by ": " and errno's text. */
int tf_fail_errno(struct tracefmt_error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

int tf_fail_memory(struct tracefmt_error *error);

/* EBADMSG. The message says what is wrong at `offset` of the file `name` of the trace at `path`. */
int tf_fail_damaged(struct tracefmt_error *error, const char *path, const char *name,
                    uint64_t offset, const char *format, ...) __attribute__((format(printf, 5, 6)));

/* EPROTONOSUPPORT. The message names what the trace at `path` uses. */
int tf_fail_newer(struct tracefmt_error *error, const char *path, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
