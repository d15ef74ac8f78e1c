/* halts.h: stops a thread for the program's tracer, and lets it go again. */
#pragma once

#include "record/state/recorder.h"

static inline bool halts_wants_event(const struct thread *thread, int event) {
    return thread->tracing.tracer && (thread->tracing.options >> event & 1);
}

/* Each is for a traced thread that is not adrift. */
void halts_for_signal(struct thread *thread, const siginfo_t *info);
void halts_for_event(struct thread *thread, int event, uint64_t message);
void halts_for_call(struct thread *thread, enum halt halt);
void halts_for_group_stop(struct thread *thread);

/* For an interrupt, or with `event` 0 for a step into a handler. */
void halts_for_trap(struct thread *thread, int event);

/* Whether it is halted, and no SIGKILL has taken it out of that stop. */
bool halts_is_stopped(struct thread *thread);

/* Makes a stop due, and interrupts any call that the thread sleeps in. */
void halts_request(struct thread *thread, enum due_stop stop);

/* For its tracer. `pace` is a request, such as PTRACE_SYSCALL. */
void halts_let_go(struct thread *thread, int pace, int signal);

/* First in the next turn of a thread that was let go: logs and applies what its tracer has done to
 * its registers. */
int halts_apply_changes(struct thread *thread);
