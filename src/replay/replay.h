/* replay.h: runs a recorded program again, and checks it against its trace at every event.
 * The program's own system calls never run. It takes over the process's timer and CPU affinity. */
#pragma once

#include "engine/setup.h"

struct replay_options {
    struct tracefmt_reader *reader;
    const char *path; /* The reader's trace. */
    struct engine_setup setup;
    bool unbuffered;  /* Stop at every event. */
    bool quiet;       /* Check the program's output, but do not show it. */
    bool mark_output; /* Put its thread and event before each piece of output. */
};

enum replay_verdict { REPLAY_MATCHED, REPLAY_DIVERGED };

/* Returns a verdict, having reported any divergence, or fails if it could not go on. */
int replay_trace(const struct replay_options *options);
