/* capture.h: stops all the threads of a running process, and changes nothing in it. */
#pragma once

#include "record/state/recorder.h"

/* Adds a thread of the first process, beginning with its leader. It is THREAD_FREE. */
struct thread *capture_add_thread(struct recorder *recorder, pid_t id);

/* Afterwards each is THREAD_READY, with its registers. */
int capture_threads(struct thread *leader);

/* Lets one of them run natively for a moment. */
int capture_let_run(struct thread *thread);
