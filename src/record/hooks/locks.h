/* locks.h: mlockall, for the program's mappings alone. The kernel would lock reprise's ranges too,
 * which are far over the usual limit, so each mapping is locked by a call of its own. */
#pragma once

#include "record/state/recorder.h"

/* Ahead of any call's hook: makes one fail that would map more than MCL_FUTURE can lock. */
void locks_check_call(struct thread *thread);

/* After its hook: locks what it has mapped. */
int locks_follow_call(struct thread *thread);
