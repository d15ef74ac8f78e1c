/* ignored.h: the signals that the program ignores.
 * The kernel drops one unseen, unless its target is traced. Then it is queued, and wakes a thread.
 * As a rule nothing is done ahead of a call. Afterwards the call is made again or carried on:
 * see delivery.h and calls/remainder.h. */
#pragma once

#include "record/state/recorder.h"

/* Whether the thread's process has no use for the signal. `status` is from thread_read_status. */
bool ignored_includes(const struct thread *thread, const char *status, const siginfo_t *info);

/* Whether natively the signal would never have been queued for the thread. */
bool ignored_on_arrival(const struct thread *thread, const siginfo_t *info);

/* For any signal that the thread has taken from the queue. It may have woken another thread. */
void ignored_note_taken(struct thread *thread, int signal, bool is_ignored);

/* For a call that has just returned. The first is quick, and may be true in vain. The second
 * returns 1 if natively the call would have gone on, and drops an ignored signal that is pending.
 */
bool ignored_may_have_woken(const struct thread *thread);
int ignored_shrug_off(struct thread *thread);

/* Makes a call that has itself found such a signal in the queue wait on. */
void ignored_hide_from_call(struct thread *thread);

/* Blocks them during a call that is about to be issued, and could not be made again. */
void ignored_hush_call(struct thread *thread);
