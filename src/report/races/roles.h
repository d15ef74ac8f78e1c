/* roles.h: the functions whose meaning is known, and is taken in place of their instructions'. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What the code that a thread is in is taken to do. */
enum conduct {
    CONDUCT_ACQUIRES = 1,
    CONDUCT_RELEASES = 2,
    CONDUCT_ACCESSES = 4,
    CONDUCT_SHOWS_LOCKS = 8, /* Even those in the C library's own data order the program. */
    CONDUCT_ORDERS = CONDUCT_ACQUIRES | CONDUCT_RELEASES,
    CONDUCT_USUAL = CONDUCT_ORDERS | CONDUCT_ACCESSES,
};

enum role_operand {
    OPERAND_NONE,
    OPERAND_FIRST,
    OPERAND_SECOND,
    OPERAND_THIRD,
    OPERAND_PRODUCT, /* Of the first two. */
    OPERAND_ONE,
    OPERAND_ONE_IF_ROOM, /* None if the second is 0. */
    OPERAND_RESULT,
    OPERAND_STORED, /* Where the first points, if the result is 0. */
};

enum role_lock { LOCK_NONE, LOCK_TO_READ, LOCK_TO_WRITE, LOCK_UNLOCK };

struct role {
    const char *names; /* Patterns, between spaces. */
    unsigned conduct;  /* Until it returns. */
    /* Pointers, to `length` bytes. */
    enum role_operand allocates, writes, reads[2], length;
    bool frees, measures; /* The block that is its first argument. */
    enum role_lock lock;
};

/* NULL for most. */
const struct role *role_find(const char *symbol);
