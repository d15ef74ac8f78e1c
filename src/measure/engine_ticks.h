/* engine_ticks.h: counts ticks without a PMU, by recording the program to a scratch trace and
 * adding up its events. So they are exactly the ticks that `record` would find. */
#pragma once

#include "engine/setup.h"
#include "measure/watch.h"

/* As watch_program, for a tally whose events are all ticks. */
int engine_ticks_count(char *const *argv, bool inherit, const struct engine_setup *setup,
                       struct tally *tally, struct run_outcome *outcome);
