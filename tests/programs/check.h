/* check.h: how a test program checks itself. */
#pragma once

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Ends the program with status 1 unless the condition holds. */
#define CHECK(condition) ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition))

/* For a call that must return -1 with this errno. */
#define CHECK_FAILS(call, code) CHECK((long)(call) == -1 && errno == (code))

static inline _Noreturn void check_failed(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: failed: %s (errno: %s)\n", file, line, condition, strerror(errno));
    exit(1);
}

/* For a machine that lacks what the program needs. */
static inline _Noreturn void skip(const char *reason) {
    fprintf(stderr, "skipped: %s\n", reason);
    exit(77);
}
