/* image.h: makes a new program image fit to record, and describes it for replay to rebuild. */
#pragma once

#include "record/state/recorder.h"

/* For a thread at the end of a successful exec. Adds to the draft. If the program cannot be
 * recorded, the thread may be left THREAD_UNRECORDED. */
int image_record(struct thread *thread);

/* The same for a program of which no instruction will be in the trace: only its command is.
 * Returns the program's path, for the caller to free. */
char *image_record_empty(struct thread *thread, unsigned flags);

/* Where the module in our descriptor `fd` should go, so that it has the same address in every run
 * and its translation can be kept. Returns 0 if it is no ELF file, or cannot have one. */
uint64_t image_stable_address(const struct space *space, int fd, uint64_t length);

/* Adds the thread's present stack limit to the draft. */
void image_record_stack_limit(struct thread *thread);
