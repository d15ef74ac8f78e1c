/* traced.h: the parts of a turn that differ for a thread that the program traces, or that has the
 * trap flag set. */
#pragma once

#include "record/state/recorder.h"

/* For one that has been let go from a halt. */
int traced_go_on(struct thread *thread);

/* Takes the first of the stops that are due. */
int traced_make_due_stop(struct thread *thread);

/* Whether it is to report its process's stop, or to stay in that. */
bool traced_meets_group_stop(struct thread *thread);
int traced_join_group_stop(struct thread *thread);

/* Whether it must go by one instruction. The second returns 1 if it has logged that instruction,
 * and 0 if `stop` is for the caller to deal with. */
bool traced_steps(const struct thread *thread);
int traced_step(struct thread *thread, struct stop *stop);

/* For an instruction that has been run alone, as an event. */
void traced_note_instruction(struct thread *thread, const struct stop *stop);

/* After STOP_SYSCALL: halts the thread if its tracer wants that, and otherwise makes the call. */
int traced_enter_call(struct thread *thread, const struct stop *stop);

/* For a thread in TASK_EXITING. Returns 1 if it has halted. */
int traced_halt_at_exit(struct thread *thread, unsigned long status);
