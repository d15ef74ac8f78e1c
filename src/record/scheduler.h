/* scheduler.h: gives the threads their turns, in a circle, until all are gone. */
#pragma once

#include "record/recorder.h"

int scheduler_run(struct recorder *recorder);

/* Waits for the thread's system call to stop. Returns 1 if it has, or 0 if it is still in the
 * kernel and others should run meanwhile. */
int scheduler_await_call(struct thread *thread);
