/* self_test.h: holds a PMU to code whose count of conditional branches is known. */
#pragma once

#include <stdbool.h>

#include "counter/event.h"

/* Fails, with the reason, unless `event` counts Jcc exactly and repeatably on the caller's CPU.
 * `counts_ticks` tells whether it also agrees with the definition of a tick on loop, jrcxz, rep,
 * calls and system calls. */
int counter_self_test(const struct counter_event *event, bool *counts_ticks);

/* The part of the self-test that fails unless an overflow interrupts, and adds nothing. */
int counter_test_interrupt(const struct counter_event *event);

/* The part that fails with -EDOM if AMD's SpecLockMap is on: it rolls back work that has been
 * counted. Returns 1 if it seems to be off, and 0 on a CPU that does not have it. */
int counter_test_speclockmap(void);

#define SPECLOCKMAP_FIX                                                                            \
    "as root, on the host and after each boot, set bit 54 of MSR 0xc0011020: 'modprobe msr && "    \
    "wrmsr -a 0xc0011020 $(($(rdmsr -c 0xc0011020) | 1 << 54))'"
