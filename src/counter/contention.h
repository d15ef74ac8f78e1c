/* contention.h: how much of the PMU a pinned per-thread event can get, and who is in its way.
 * The probes are per-thread events on the caller, so they never evict anyone else's counter. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#include "base/vec.h"
#include "counter/event.h"
#include "counter/holders.h"

/* Flexible events give way to a probe, so counters that are not free are held by pinned ones. */
struct cpu_counters {
    int cpu;
    size_t total; /* The largest group of the event that the kernel accepts. */
    size_t free;  /* How many pinned copies of it count at once. */
};

struct contention {
    VEC(struct cpu_counters) cpus; /* Empty if the event needs no PMU, or cannot be opened. */
    struct holders holders;
    bool nmi_watchdog;
};

/* Probes with `event`, which may be NULL, on every CPU that the caller may move to. */
void contention_survey(const struct counter_event *event, struct contention *contention);
void contention_free(struct contention *contention);

/* The largest group of `event` that the kernel accepts, however busy the PMU is. */
size_t contention_total_counters(const struct counter_event *event);

/* Prints "4 of 6 on CPU 0-2, 0 of 6 on CPU 3", and returns whether any counter is taken. */
bool contention_print_free(const struct contention *contention, FILE *out);

/* Prints one line for each of the first `limit` suspects, each behind a newline. */
void contention_print_holders(const struct contention *contention, size_t limit, FILE *out);

/* The lines that explain a lost `event`: what is free, and the suspects. Free it. */
char *contention_diagnose(const struct counter_event *event);
