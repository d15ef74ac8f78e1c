/* vsyscall.h: the kernel answers calls to the legacy vsyscall page with no ptrace stop. An engine
 * that sees one coming makes it a system call, which seems to end at the caller's return address.
 */
#pragma once

#include "engine/engine.h"

/* Whether the task is at one of the page's functions, with a return address on its stack. */
bool vsyscall_is_entered(struct task *task);

/* Takes such a task to a STOP_SYSCALL, unless a signal comes first. */
int vsyscall_run(struct task *task, struct stop *stop);
