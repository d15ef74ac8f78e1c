/* guards.h: makes an event of each instruction that touches memory shared with the outside.
 *
 * The program keeps the real memory, but the rights to it are withheld while its code runs. The
 * instruction that faults is run alone with them, and its results are logged. Replay withholds the
 * same rights for good, meets the same fault, and takes the results without running it.
 *
 * The guards are lifted for whatever the kernel does on a thread's behalf, and between turns. */
#pragma once

#include "record/state/recorder.h"

/* Call it between events, before the thread runs: logs which rights are newly withheld. */
int guards_review(struct thread *thread);

int guards_enforce(struct thread *thread);
int guards_lift(struct thread *thread);

/* The next to need the memory may be unable to lift them: a tracer, or a thread whose call has been
 * interrupted, which would lose that call's signal mask. Only a kill leaves them in force. */
int guards_end_turn(struct thread *thread);

/* If so, the thread must run under a shield: the kernel drops the handler of a blocked fault. */
static inline bool guards_are_in_force(const struct thread *thread) {
    return thread->task->space->guarded.end;
}

/* For a call that has returned. If guards came into force while it slept, and made it fail or fall
 * short, this has it go on. */
int guards_follow_sleep(struct thread *thread);

/* A thread that is killed under guards cannot have them lifted, and the kernel then fails to give
 * up its robust locks. This does that for one, so that no outsider waits for ever. */
void guards_release_lock(struct thread *thread, tracee_address address, pid_t owner);

/* Whether a guard caused the stop. */
bool guards_explain(struct thread *thread, const struct stop *stop);

/* Runs and logs the instruction of such a stop. Leaves STOP_FAULT if the program is due a signal.
 */
int guards_record_access(struct thread *thread, struct stop *stop);
