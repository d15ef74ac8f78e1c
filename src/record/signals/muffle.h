/* muffle.h: floods of signals, which the recorder blocks for a while behind the program's back.
 *
 * A signal that comes faster than we can deliver it would leave the program no time at all. After a
 * few in a row it is blocked until the thread has had a respite. Timers count that as overruns. */
#pragma once

#include "record/state/recorder.h"

/* Call the first at the call's entry, and the second at its return. */
int muffle_begin_call(struct thread *thread);
int muffle_end_call(struct thread *thread);

/* For a wait that brings a mask of its own, and is entered during a respite: gives it a copy at
 * `room`. A handler that interrupts that wait runs with the flood blocked. */
enum { MUFFLE_ROOM = 24 };
int muffle_replace_mask(struct thread *thread, tracee_address room);

/* Gives a new child the mask that its parent, in the middle of the call, only seems to have. */
int muffle_clear_child(const struct thread *parent, struct task *child);

/* After any call, buffered or not, at `ticks`, and the entry of a handler. */
void muffle_note_call(struct thread *thread, uint64_t number, uint64_t ticks);
void muffle_note_handler(struct thread *thread);

/* For a signal that has stopped the thread, other than a fault. */
void muffle_note_signal(struct thread *thread, const siginfo_t *info);

/* The signals that are to stay blocked while the thread's code runs, until `respite.end_ticks`. */
uint64_t muffle_respite(const struct thread *thread);

/* Call it once a period. It wakes a call that blocks a signal which it no longer should, or that is
 * past its deadline. */
void muffle_review(struct thread *thread);
