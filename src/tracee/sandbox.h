/* sandbox.h: keeps replayed processes away from everything outside the replay.
 *
 * No system call of a replayed program is ever meant to run. If one does, because the program has
 * diverged and escaped its engine, a seccomp filter leaves it only the calls that the supervisor
 * injects. None of them names a file, a process or an address on the network, and its descriptors
 * are only those that inject_descriptor gives it. */
#pragma once

#include "tracee/tracer.h"

/* As blank_launch and tracer_finish_launch, for a task with the low range, no other memory and no
 * descriptor of the supervisor's. inject_descriptor then works without opening a file in it. */
int sandbox_launch(struct tracer *tracer, const char *name, unsigned cpu, struct task **task);

/* Puts the task and its descendants under the filter. Other calls fail with EPERM from then on. */
int sandbox_confine(struct task *task);
