/* image.h: makes a new program image fit to record, and describes it for replay to rebuild. */
#pragma once

#include "record/state/recorder.h"

/* For a thread at the end of a successful exec. Adds to the draft. If the program cannot be
 * recorded, the thread may be left THREAD_UNRECORDED. */
int image_record(struct thread *thread);

/* The same for a program of which no instruction will be in the trace: only its command is.
 * Returns the program's path, for the caller to free. */
char *image_record_empty(struct thread *thread, unsigned flags);

void image_record_stack_limit(struct thread *thread);
