/* event.h: turns the name of a perf event into what the kernel is asked to count. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

/* Some CPUs refuse a shorter period. It is part of every hardware event's skid. */
enum { COUNTER_SHORTEST_PERIOD = 32 };

struct counter_event {
    char name[128];
    struct perf_event_attr attr; /* What to count, in user mode. The counter sets how. */
    uint32_t skid;               /* How many counts an overflow interrupt may come late. */
};

/* Accepts a libpfm4 name, one of perf's generic names, rHEX or mem:ADDR:x. */
int counter_event_parse(const char *name, struct counter_event *event);

/* The event for retired conditional branches on the CPU that the caller runs on. */
int counter_event_for_branches(struct counter_event *event);

/* Whether the event takes one of the PMU's counters, as opposed to being counted by the kernel. */
bool counter_event_needs_pmu(const struct counter_event *event);

/* Whether its count is in nanoseconds. */
bool counter_event_is_time(const struct counter_event *event);

/* Fills in an event that counts in user mode, with a skid that is safe on any CPU. */
void counter_event_init(struct counter_event *event, const char *name, uint32_t type,
                        uint64_t config);
