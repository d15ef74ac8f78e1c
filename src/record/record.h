/* record.h: runs a program and all its descendants, and writes their trace.
 * It takes over the process's timer, signals and CPU affinity, so call it once.
 *
 * The folders here include only downwards: scheduling, chaos, calls, hooks, life, signals, files,
 * events, state. state/recorder.h has the invariants. */
#pragma once

#include "record/state/options.h"

/* On failure the program has been killed, and a started trace is closed as incomplete. */
int record_program(const struct record_options *options, struct record_outcome *outcome);

/* Whether this process is itself being recorded. */
bool record_is_nested(void);
