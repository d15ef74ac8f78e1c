/* scratch.h: memory in the tracee that stands in for a blocking call's buffers.
 * The kernel fills those at a moment of its own, and another thread that shares them could see it.
 * So they are written in scratch memory, and copied back when the call's return is logged. */
#pragma once

#include "record/state/recorder.h"

/* Moves the call's buffers if it needs that, or else keeps other threads from running. */
int scratch_relocate(struct thread *thread);

/* Works out what the call wrote, and copies that back if it was moved. */
void scratch_finish_plan(struct thread *thread);

/* Lends the thread's call `size` bytes for another purpose, in place of any earlier loan. Returns 0
 * if there is no room. */
uint64_t scratch_claim(struct thread *thread, uint64_t size);

void scratch_release(struct thread *thread);

/* For memory that outlasts a call. The range is empty if there is no room. */
struct range scratch_borrow(struct task *task, uint64_t size);
void scratch_give_back(struct space *space, struct range *range);

/* Has the range outlast the letting go of its space. It may be empty. */
void scratch_keep(struct space *space, struct range range);
