/* queue.h: a lane's threads that have work, other than the one whose turn it is, in the order in
 * which they get it. Those that are ending come first: an exec or a core dump may be waiting for
 * them. Those that have woken come before those that have been running, but not for longer than a
 * slice.
 */
#pragma once

#include "record/state/recorder.h"

/* Call it whenever the thread may have got work, unless that is by a report of its task. */
void queue_add(struct thread *thread, enum queue_rank rank);
void queue_remove(struct thread *thread);

/* Whether a thread is queued with this rank or an earlier one. */
bool queue_has(struct lane *lane, enum queue_rank rank);

/* Whether one is queued that only the supervisor can resume. */
bool queue_has_stopped_rival(struct lane *lane);

/* Each returns NULL if there is none. */
struct thread *queue_first_ending(struct lane *lane);
struct thread *queue_take(struct lane *lane);
