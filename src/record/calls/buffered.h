/* buffered.h: logs the events that the engine has completed by itself, and tells it what it needs
 * to know for that. */
#pragma once

#include "record/state/recorder.h"

/* Once the first image has started. */
int buffered_start(struct thread *first);

/* Before the thread runs. */
int buffered_prepare(struct thread *thread);
