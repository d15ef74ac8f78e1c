/* perf.h: the kernel writes to a perf event's pages at any moment, so they cannot be mapped. */
#pragma once

#include "record/state/recorder.h"

/* Whether the thread's `fd` is such an event. If so it warns that mmap fails. */
bool perf_warn_if_event(struct thread *thread, int fd);
