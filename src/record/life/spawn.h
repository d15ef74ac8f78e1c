/* spawn.h: records the birth of a thread or process. */
#pragma once

#include "record/state/recorder.h"

/* For a clone in TASK_SPAWNED, or one whose caller was killed after it had made the child. */
int spawn_record(struct thread *parent);
