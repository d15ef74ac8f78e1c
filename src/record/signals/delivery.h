/* delivery.h: records signals, and has the kernel deliver them where replay can do the same.
 * Replay never sends a signal: it writes the recorded frame, and sets the handler's registers. */
#pragma once

#include "record/state/recorder.h"

/* After STOP_FAULT or STOP_SIGNAL. */
int signals_record(struct thread *thread, const struct stop *stop);

/* Delivers one that the kernel has not raised, or that the program's tracer has passed on. */
int signals_deliver(struct thread *thread, const siginfo_t *info);

/* For an interrupted call: delivers what interrupted it, or sets the thread up to make it again. */
int signals_settle_interruption(struct thread *thread);

/* Leaves the thread in its process's job-control stop, if that is still in force. One that the
 * program traces halts instead, unless it listens. */
int signals_join_group_stop(struct thread *thread);

/* Makes the signal that the thread is stopped for pending again. */
int signals_put_back(struct thread *thread, int signal);

void signals_finish(struct recorder *recorder);
