/* hunt.h: record --until-fail. It records again and again, and keeps only the run that fails. */
#pragma once

#include "hunt/fail_on.h"

struct hunt_options {
    struct record_options record; /* For the first run. */
    bool made_folder;             /* The caller made the folder at its trace path. */
    uint64_t runs;                /* At most. */
    uint64_t jobs;
    struct fail_on fail_on;
};

#define HIGHEST_SEED INT64_MAX /* So that it is an integer in JSON. */

/* Returns the wait status to end with, or a negative errno. Signals stay blocked afterwards. */
int hunt_run(const struct hunt_options *options, bool *kept_trace);
