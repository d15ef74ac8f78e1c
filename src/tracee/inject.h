/* inject.h: makes a stopped task run system calls for the supervisor.
 * The program's registers, memory and signals are left as they were. A call that the task had
 * entered is cancelled, and so is a signal that it was stopped for. */
#pragma once

#include <linux/filter.h>

#include "tracee/task.h"

/* Returns the call's result, or a negative errno with a message. */
int64_t inject_call(struct task *task, int number, const uint64_t arguments[CALL_ARGUMENTS]);
#define INJECT(task, number, ...)                                                                  \
    inject_call(task, number, (const uint64_t[CALL_ARGUMENTS]){__VA_ARGS__})

/* Like INJECT, for a result of which only the failure matters. */
#define INJECT_STATUS(...)                                                                         \
    ({                                                                                             \
        int64_t inject_result = INJECT(__VA_ARGS__);                                               \
        inject_result < 0 ? (int)inject_result : 0;                                                \
    })

struct injected_call {
    uint64_t number, arguments[CALL_ARGUMENTS];
};

enum { MOST_INJECTED_CALLS = 48 };

/* Makes the calls in order, up to the first that fails, and returns the last result. Under the
 * tracer's `batches` that takes one stop. */
int64_t inject_calls(struct task *task, const struct injected_call *calls, size_t count);

/* The same, and counts those that have worked. */
int64_t inject_counted_calls(struct task *task, const struct injected_call *calls, size_t count,
                             size_t *done);

/* Makes one call, and needs nothing of the low range but the stubs. */
int64_t inject_alone(struct task *task, const struct injected_call *call);

/* Recording only: brings the task to the entry of a system call, for the caller to say which. */
int inject_enter_call(struct task *task);

/* Makes a few calls of mmap with MAP_FIXED, on the supervisor's `fd` as opened with `flags`. Their
 * own descriptors are ignored. Mostly that takes one stop. */
int inject_mappings(struct task *task, int fd, int flags, const struct injected_call *maps,
                    size_t count);

/* Maps the start of the supervisor's `fd` at `address`, shared, for reading and execution. */
int inject_code_mapping(struct task *task, int fd, tracee_address address, uint64_t size);

/* Puts the task and its descendants under a seccomp filter. */
int inject_filter(struct task *task, const struct sock_filter *code, size_t length);

/* Lets a task and its descendants run freely, and still stop at STUB_LEAVE. */
int inject_leave_filter(struct task *task);

/* Maps the low range, its stubs and the first scratch memory into a new image, as its space's
 * layout says. Every other call here needs the stubs. */
int inject_prepare_image(struct task *task);

bool inject_has_stubs(struct task *task);

/* Maps stubs in `block`, and makes that the layout's. The rest of the low range is yet to follow.
 */
int inject_move_stubs(struct task *task, tracee_address block);

/* Opens the supervisor's `fd` in the task, with open's `flags`, and returns its number there. */
int inject_descriptor(struct task *task, int fd, int flags);

/* Replay only: makes a new process, which shares the task's descriptors and is our own child. */
int inject_fork(struct task *task, bool share_memory, struct task **child);
