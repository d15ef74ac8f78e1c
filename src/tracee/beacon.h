/* beacon.h: how a task that runs freely stops at STUB_LEAVE with no seccomp filter.
 *
 * Nothing can take a filter off, so a program that is to be let go gets none. Its stub sends the
 * thread a SIGSTOP, which cannot be blocked and has no handler to reset. The tracer drops that, and
 * has the stub's call stop. Nobody above the tracer sees any of this. */
#pragma once

#include "tracee/task.h"

/* For the new stubs of `block`. */
int beacon_install(struct task *task, tracee_address block);

/* For each report. True if it was of such a signal, and the task runs again. */
bool beacon_absorbs(struct task *task, enum task_stop stop, int status);

/* Makes the registers that have just been fetched those of a task that has sent nothing. */
int beacon_hide(struct task *task);
