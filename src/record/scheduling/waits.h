/* waits.h: decides how long the recorder stays with a thread that is in the kernel. */
#pragma once

#include "record/state/recorder.h"

enum { SLICE_PERIODS = 2 };

/* Sees a THREAD_IN_CALL through its call, or leaves it there if others should run meanwhile. */
int waits_for_call(struct thread *thread);

/* Logs the end of a thread whose task is ending, and waits for what the kernel does then. It may
 * free the thread. */
int waits_for_end(struct thread *thread);

/* Whether any thread but the current one has work in the lane, or another lane waits for it. */
bool waits_for_others(struct lane *lane);

/* What must be done now and then, whatever the program is doing. */
int waits_do_chores(struct lane *lane);
