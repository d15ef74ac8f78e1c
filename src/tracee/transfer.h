/* transfer.h: gives a task to the tracer of another thread. In between nobody traces it, so it
 * waits in a stub with its signals blocked, and ends there if reprise has died. */
#pragma once

#include "tracee/tracer.h"

/* Whether the kernel would let us attach to the task anew, and report it to the new thread alone.
 */
bool transfer_is_possible(const struct task *task);

/* The task must be stopped where inject.h can use it, and is so afterwards, or dead.
 * `sees_us` says that it is in our pid namespace. */
int transfer_task(struct task *task, struct tracer *to, bool sees_us);
