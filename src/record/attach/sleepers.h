/* sleepers.h: the system calls that attaching and letting go interrupt. Each goes on as if nothing
 * had happened, for the bytes that it has left, and on letting go for the time that it has left. */
#pragma once

#include "record/state/recorder.h"

/* For a thread that has just been stopped. */
void sleepers_note(struct thread *thread);

/* After the head: makes the recorder carry on with its call. */
int sleepers_adopt(struct thread *thread);

/* Moves a thread that is in a call towards THREAD_READY, and never waits. */
int sleepers_wake(struct thread *thread);

/* For such a thread: sets its registers to those that it is let go with. Gives the call that the
 * kernel is to restart, or -1. It may inject calls. */
int sleepers_hand_over(struct thread *thread, int64_t *number);
