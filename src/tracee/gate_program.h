/* gate_program.h: finds the file that the gate will exec, and explains an exec that failed. */
#pragma once

#include "tracee/gate.h"

/* Sets gate->program from the plan's path. On failure it sets gate->exit_status. */
int gate_program_find(struct gate *gate);

/* Sets the message and gate->exit_status for execve's errno `code`, and returns -code. */
int gate_program_explain(struct gate *gate, int code);
