/* spawn.h: records the birth of a thread or process. */
#pragma once

#include "record/state/recorder.h"

/* For a clone in TASK_SPAWNED, or one whose caller was killed after it had made the child.
 * Returns the ptrace event that the parent is to halt for, or 0. */
int spawn_record(struct thread *parent);
