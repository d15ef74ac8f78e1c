/* plan.h: the memory that a call may write, worked out at its entry, and what it did write.
 * Every byte that the call changed lies in [address, address + written) of some buffer, apart from
 * what its hook accounts for and what record/calls/overruns.h describes. Buffers may overlap, and
 * may reach into memory that is not mapped.
 *
 * `written` is exact unless the buffer `is_read` or the result is -EFAULT. After -EFAULT it is the
 * whole capacity, since the kernel does not say how far it got.
 *
 * Whoever moves buffers must copy back only their `members`, which are never pointers. */
#pragma once

#include "base/address.h"
#include "base/vec.h"
#include "syscall/table.h"

/* How syscall_plan_finish finds `written`: header + unit * count - skipped, within the capacity. */
struct syscall_sizing {
    unsigned traits;
    uint32_t header, unit;
    uint32_t members;             /* As in a syscall_output. */
    uint64_t skipped;             /* The bytes that go to earlier iovecs. */
    tracee_address count_address; /* Where the kernel leaves a 32-bit count, or 0. */
    int64_t least_result;         /* A smaller success writes nothing here. */
};

struct syscall_buffer {
    uint64_t address, capacity; /* Where the program has it. Neither is 0. */
    int parent;                 /* The index of an earlier buffer that holds the pointer, or -1. */
    uint32_t pointer;           /* That pointer's offset in the parent, or the argument's index. */
    bool is_read;               /* The kernel also reads it, or may write only some of it. */
    bool in_place;              /* It cannot be moved. Then neither can its children. */
    uint64_t written;           /* How many leading bytes the call may have changed. */
    struct syscall_sizing sizing;
};

/* All zeros is an empty one. */
struct syscall_plan {
    const struct syscall_row *row; /* NULL if the number is unknown. */
    const char *operation;         /* The operation's name, if the call has one that is known. */
    uint32_t request;              /* The operation's code, known or not, or 0. */
    int refusal;                   /* If not 0, the call must fail with this errno, unrun. */
    const char *reason;            /* Why. NULL for a routine refusal, which needs no warning. */
    bool blocks;                   /* With these arguments: not with WNOHANG, for example. */
    bool guessed;                  /* The buffers are an estimate, which deserves a warning. */
    bool has_bad_pointer;          /* The kernel may fault on one that is not among the buffers. */
    VEC(struct syscall_buffer) buffers;
};

/* Reuses the plan's storage. */
void syscall_plan_make(struct syscall_plan *plan, const struct syscall_call *call,
                       const struct syscall_memory *memory);

/* Sets each buffer's `written`, and may be repeated for a restarted call. `memory` must show what
 * the kernel wrote, at the program's own addresses. */
void syscall_plan_finish(struct syscall_plan *plan, const struct syscall_call *call,
                         const struct syscall_memory *memory);

void syscall_plan_free(struct syscall_plan *plan);
