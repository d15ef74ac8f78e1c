/* position.h: gives an asynchronous event a place that replay can find. */
#pragma once

#include "record/state/recorder.h"

/* Runs the thread on a little, with its signals held back, and begins the event there. */
int position_settle(struct thread *thread, enum tracefmt_event_kind kind);
