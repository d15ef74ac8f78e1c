/* display.h: the inputs of a call that are kept only so that it can be printed later. */
#pragma once

#include "syscall/table.h"

enum { SYSCALL_DISPLAYED_DATA = 32 };

/* At a call's entry, gives `each` what its arguments point to: a string without its terminator, a
 * socket address, a time to sleep, or the first SYSCALL_DISPLAYED_DATA bytes of data to be written.
 * Memory that cannot be read is left out. The bytes last until `each` returns. */
void syscall_displayed_arguments(
    const struct syscall_call *call, const struct syscall_memory *memory,
    void (*each)(void *context, unsigned index, const void *bytes, size_t size), void *context);
