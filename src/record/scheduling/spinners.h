/* spinners.h: finds a thread that waits in a loop which the translator cannot tell for a spin, such
 * as one that calls a function. That takes some stops, so a thread is watched only after one in
 * every few of its preemptions, and for as long as it is then found to spin. */
#pragma once

#include "record/state/recorder.h"

void spinners_note_preemption(struct thread *thread);

/* As engine_run, with a `tick_limit` if others wait. One that spins pauses `at_point`. */
int spinners_run(struct thread *thread, uint64_t tick_limit, struct stop *stop);
