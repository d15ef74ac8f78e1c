/* observer.h: tells the caller's record_observer, if it gave one, what becomes of the threads. */
#pragma once

#include "record/state/recorder.h"

/* For the thread's finished event. Every thread that the event names is still stopped, or gone. */
int observer_note_event(const struct thread *thread, const struct tracefmt_event *event);

void observer_note_time(const struct recorder *recorder);
