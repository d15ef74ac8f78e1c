/* hooks.h: the code for the calls that a row cannot describe, in a file for each family.
 *
 * `enter` runs before the call. It may change `call.issued`, or skip or postpone the call. `leave`
 * runs after a call that has run, with `call.made.result` set and before the row's outputs are
 * read. It adds the effects that replay needs. */
#pragma once

#include "record/events/draft.h"

struct hook {
    int (*enter)(struct thread *thread);
    int (*leave)(struct thread *thread);
    bool exclusive; /* It changes what other threads can see, so none may run meanwhile. */
    /* Whether it may touch another lane's threads, or memory that they can see. It is asked ahead
     * of `enter`, if there are several. */
    bool (*meets)(struct thread *thread);
};

static inline bool hook_always_meets(struct thread *thread) {
    (void)thread;
    return true;
}

/* Each has the hooks of its family, and leaves the others empty. */
extern const struct hook memory_hooks[SYSCALL_HOOKS], task_hooks[SYSCALL_HOOKS],
    setting_hooks[SYSCALL_HOOKS], limit_hooks[SYSCALL_HOOKS], segment_hooks[SYSCALL_HOOKS],
    wait_hooks[SYSCALL_HOOKS], ptrace_hooks[SYSCALL_HOOKS], descriptor_hooks[SYSCALL_HOOKS],
    write_hooks[SYSCALL_HOOKS], file_hooks[SYSCALL_HOOKS], lock_hooks[SYSCALL_HOOKS],
    child_hooks[SYSCALL_HOOKS], view_hooks[SYSCALL_HOOKS], aio_hooks[SYSCALL_HOOKS],
    perf_hooks[SYSCALL_HOOKS];
