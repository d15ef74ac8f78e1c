/* condition.h: runs the bytecode into which gdb compiles a breakpoint's condition (an "agent
 * expression"), so that a hit that does not count costs no round trip. It takes any bytes at all.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/address.h"

/* Each function gives the value zero-extended, or returns false. */
struct condition_subject {
    bool (*read_register)(void *context, unsigned number, uint64_t *value);
    bool (*read_memory)(void *context, tracee_address address, size_t size, uint64_t *value);
    void *context;
};

/* Also true of code that fails or does not end: gdb tests the condition again, and says why. */
bool condition_may_be_true(const void *code, size_t size, const struct condition_subject *subject);
