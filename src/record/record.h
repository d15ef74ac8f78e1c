/* record.h: runs a program and all its descendants, one thread at a time, and writes their trace.
 * It takes over the process's timer, signals and CPU affinity, so call it once. */
#pragma once

#include "engine/setup.h"

struct record_options {
    char *const *command;
    struct engine_setup setup;
    const char *trace_path;
    const char *store_folder; /* Or NULL. */
    bool unbuffered;          /* Stop at every system call. */
};

struct record_outcome {
    bool started;       /* If not, there is no trace. */
    int wait_status;    /* The first process's. */
    int failure_status; /* What to exit with if the recording failed. */
};

/* On failure the program has been killed, and a started trace is closed as incomplete. */
int record_program(const struct record_options *options, struct record_outcome *outcome);
