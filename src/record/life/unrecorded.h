/* unrecorded.h: lets a process that has exec'ed what reprise cannot record run outside the
 * recording.
 *
 * Its first thread stays traced, but stops only for signals, which are passed on at once. So its
 * end is in the trace, ahead of its parent's wait. What it starts is not traced at all. */
#pragma once

#include "record/state/recorder.h"

/* For a thread at the end of a successful exec, whose event has been begun. `reason` completes
 * "since it". The thread is left THREAD_UNRECORDED. */
int unrecorded_let_go(struct thread *thread, const char *reason);

/* Makes real the CPUs and the limits that were only pretended for a thread. */
void unrecorded_apply_settings(const struct thread *thread);

/* Call it once a period. */
void unrecorded_review(const struct thread *thread);
