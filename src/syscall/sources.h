/* sources.h: where the bytes that a call wrote to a descriptor came from. */
#pragma once

#include "base/address.h"
#include "syscall/table.h"

/* For a finished call with HOOK_WRITE or HOOK_WRITE_PROCESS, gives `each` the ranges of memory that
 * made up its `result` bytes, in order and none empty, and returns their number. They add up to
 * less if the iovecs can no longer be read. vmsplice is taken to have written to its pipe. */
size_t syscall_sources(const struct syscall_call *call, const struct syscall_memory *memory,
                       void (*each)(void *context, tracee_address address, uint64_t length),
                       void *context);
