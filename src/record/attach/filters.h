/* filters.h: the seccomp filters that a process has before it is attached to. They make no
 * exception for reprise's calls, and may kill it for one. */
#pragma once

#include "record/state/recorder.h"

/* Fails unless the stopped process can safely make the calls that recording it needs. */
int filters_check(struct thread *leader);
