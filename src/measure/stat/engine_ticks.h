/* engine_ticks.h: counts ticks without a PMU, by running the program under the recorder with no
 * trace kept. So they are exactly the ticks that `record` would find. */
#pragma once

#include "engine/setup.h"
#include "measure/stat/watch.h"

/* As watch_program, for a ledger that needs an engine's ticks. Its kernel events count the
 * program as the engine runs it. */
int engine_ticks_count(char *const *argv, bool inherit, const struct engine_setup *setup,
                       struct ledger *ledger, struct run_outcome *outcome);
