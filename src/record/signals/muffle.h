/* muffle.h: signals that the recorder blocks for a while, behind the program's back.
 *
 * The kernel drops an ignored signal unseen, unless its target is traced. It then wakes the target,
 * which cuts a transfer short and restarts a timeout. So ignored signals are blocked during a call.
 *
 * A signal that comes faster than we can deliver it would leave the program no time at all. After a
 * few in a row it is blocked until the thread has had a respite. Timers count that as overruns. */
#pragma once

#include "record/state/recorder.h"

/* Call the first at the call's entry, and the second at its return. */
int muffle_begin_call(struct thread *thread);
int muffle_end_call(struct thread *thread);

/* Gives a new child the mask that its parent, in the middle of the call, only seems to have. */
int muffle_clear_child(const struct thread *parent, struct task *child);

/* After any call, buffered or not, and the entry of a handler, which may reset it. */
void muffle_note_call(struct thread *thread, uint64_t number);
void muffle_note_handler(struct thread *thread);

/* For a signal that has stopped the thread while it was running, or about to. */
void muffle_note_signal(struct thread *thread, const siginfo_t *info);

/* The signals that are to stay blocked while the thread's code runs, until `respite.end_ticks`. */
uint64_t muffle_respite(struct thread *thread);

/* Call it once a period. It wakes a call that blocks a signal which it no longer should, or that is
 * past its deadline. */
void muffle_review(struct thread *thread);
