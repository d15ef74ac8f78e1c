/* lost_stores.h: what a killed thread has stored since its last event.
 *
 * Replay cannot run the thread to where the kill fell, since nothing says where that was. So the
 * memory that it could write, and that a survivor can see, goes into the trace as it is now. */
#pragma once

#include "record/state/recorder.h"

/* Does nothing unless the thread has `stores_lost`. Call it between events, before another thread
 * runs, and if possible at the exit stop: it then knows which pages the thread has touched. */
int lost_stores_record(struct thread *victim);
