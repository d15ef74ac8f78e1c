/* baton.h: the supervisor's side of runtime/baton.h. It lends the baton for one excursion, which
 * may then end in another task than it began in, or in none.
 *
 * A task that `is_away` has its state as of its last turn in `registers` and `ticks`. It may be
 * TASK_RUNNING, and take further turns in later excursions, until it is claimed or recalled. */
#pragma once

#include "engine/buffer.h"

/* Sets the baton's part of the task's data. With `may_pass` others may run before it comes back. */
int baton_lend(struct engine *engine, struct task *task, bool may_pass);

/* Waits until the baton is back, and takes the records of all turns that have ended. The task that
 * `*task` then is has stopped, with its state in the cache or the runtime, and this returns 1. If
 * all have gone away it returns 0, and `*task` is the next in replay, else NULL, with
 * `*arriving` as in a stop. */
int baton_await(struct engine *engine, struct task **task, struct task **arriving,
                bool *was_interrupted);

/* Whether it has a seat, or could be given one. */
bool baton_seat(struct runtime *runtime, struct task *task);
void baton_unseat(struct runtime *runtime, struct task *task);
