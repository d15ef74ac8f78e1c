/* self_test.h: holds a PMU to code whose count of conditional branches is known. */
#pragma once

#include <stdbool.h>

#include "counter/event.h"

/* Fails, with the reason, unless `event` counts Jcc exactly and repeatably on the caller's CPU.
 * `counts_ticks` tells whether it also agrees with the definition of a tick on loop, jrcxz, rep,
 * calls and system calls. */
int counter_self_test(const struct counter_event *event, bool *counts_ticks);
