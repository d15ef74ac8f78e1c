/* scheduler.h: gives the threads their turns, in a circle or by chaos.h, until all are gone. */
#pragma once

#include "record/state/recorder.h"

int scheduler_run(struct recorder *recorder);

/* Whether the thread could run, or has an end to be logged. */
bool scheduler_has_work(const struct thread *thread);

/* Waits for the thread's system call to stop. Returns 1 if it has, or 0 if it is still in the
 * kernel and others should run meanwhile. */
int scheduler_await_call(struct thread *thread);
