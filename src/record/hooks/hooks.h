/* hooks.h: the code for the calls that a row cannot describe, in a file for each family.
 *
 * `enter` runs before the call. It may change `call.issued`, or skip or postpone the
 * call. `leave` runs after a call that has run, with `call.made.result` set and before the
 * row's outputs are read. It adds the effects that replay needs. */
#pragma once

#include "record/events/draft.h"

struct hook {
    int (*enter)(struct thread *thread);
    int (*leave)(struct thread *thread);
    bool exclusive; /* It changes what other threads can see, so none may run meanwhile. */
};

/* Each has the hooks of its family, and leaves the others empty. */
extern const struct hook memory_hooks[SYSCALL_HOOKS], task_hooks[SYSCALL_HOOKS],
    setting_hooks[SYSCALL_HOOKS], limit_hooks[SYSCALL_HOOKS], segment_hooks[SYSCALL_HOOKS],
    wait_hooks[SYSCALL_HOOKS], ptrace_hooks[SYSCALL_HOOKS], descriptor_hooks[SYSCALL_HOOKS],
    write_hooks[SYSCALL_HOOKS], file_hooks[SYSCALL_HOOKS], served_hooks[SYSCALL_HOOKS],
    lock_hooks[SYSCALL_HOOKS], view_hooks[SYSCALL_HOOKS];

/* Whether the program's own seccomp filter kept the call, which has just returned, from running. */
bool hook_was_trapped(const struct thread *thread);

/* How many seccomp filters the thread would have without reprise, by the text of its status. */
uint64_t hook_count_filters(const struct thread *thread, const char *status);

/* Whether it is effective, in the thread's own user namespace. */
bool hook_has_capability(const struct thread *thread, int capability);

/* The name in /proc/PID/limits of a limit that the kernel does not hold as it was set, or NULL. */
const char *hook_pretended_limit(const struct thread *thread, int resource);

/* Whether a limit among `resources`, which has a bit for each, would be passed if `length` bytes
 * took the place of what the range holds. */
bool hook_exceeds_limits(const struct thread *thread, struct range replaced, uint64_t length,
                         unsigned resources);

/* Lets go of the threads that this one has stopped with ptrace. */
void hook_end_inspection(const struct thread *inspector);

/* For a clone in TASK_SPAWNED. */
int hook_spawned(struct thread *parent);

static inline int call_skip(struct thread *thread, int64_t result) {
    thread->call.skipped = true;
    thread->call.made.result = result;
    return 0;
}

/* Has the kernel make the call `wait` instead. When that returns, the program makes its own again.
 */
static inline int call_postpone(struct thread *thread, struct syscall_call wait) {
    thread->call.issued = wait;
    thread->call.plan.buffers.count = 0;
    thread->call.postponed = thread->call.may_block = true;
    thread->call.exclusive = false;
    return 0;
}

/* For `leave`: replaces the kernel's result. */
static inline int call_return(struct thread *thread, int64_t result) {
    thread->task->registers.general[RAX] = thread->call.made.result = result;
    return 0;
}

static inline bool call_failed(const struct thread *thread) {
    return syscall_failed(thread->call.made.result);
}

/* Reads an input of the call. False if the kernel could not. */
bool call_read(const struct thread *thread, uint64_t address, void *bytes, size_t size);

/* Writes an output of a call that the kernel has not run. False if the program could not. */
bool call_write(struct thread *thread, uint64_t address, const void *bytes, size_t size);

const struct hook *call_hook(const struct call *call);
struct syscall_memory call_memory(const struct thread *thread);

static inline struct descriptor call_descriptor(struct thread *thread, uint64_t fd) {
    return descriptors_get(thread->descriptors, thread->task->tid, (int)fd);
}

/* Makes the soft limits on memory that the program was started with apply to its own mappings only.
 * Call the first before its image is recorded, and the second once calls can be buffered. */
void hook_adopt_limits(struct thread *first);
void hook_enforce_limits(struct thread *first);
