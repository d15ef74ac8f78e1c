/* sequences.h: the restartable sequences of an attached program, which has come to count on them.
 *
 * The kernel would write to a thread's area at any moment, and does not know where translated code
 * is. So it has no registration. The area names a CPU that the thread may use, and the recorder
 * aborts a sequence in which a thread has lost its turn, or gets a signal. */
#pragma once

#include "record/state/recorder.h"

/* For a thread that has just been seized, before it runs anything: finds its area. */
int sequences_find(struct thread *thread);

/* Takes the registration from the kernel, and gives it back. */
int sequences_take_over(struct thread *thread);
int sequences_hand_back(struct thread *thread);

/* Answers a call of rseq. */
int sequences_emulate(struct thread *thread);

/* In a call that has changed the owner's affinity. The C library reads the CPU from its area. */
void sequences_show_cpu(struct thread *caller, const struct thread *owner);

/* If the thread is in a sequence, sends it to the abort handler and returns true. */
bool sequences_abort(struct thread *thread);

/* The same for a thread whose turn begins, with an event. */
int sequences_begin_turn(struct thread *thread);
