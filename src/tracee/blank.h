/* blank.h: starts a process that has no program, for a caller that builds its address space. */
#pragma once

#include "tracee/gate.h"
#include "tracee/tracer.h"

/* `extras` may add steps, their context and ptrace options. The task is left in its exec stop, in
 * a session of its own so that the terminal sends it nothing, and with no signal blocked. */
int blank_launch(struct tracer *tracer, const char *name, struct gate_plan extras,
                 struct task **task);
