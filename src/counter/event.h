/* event.h: turns the name of a perf event into what the kernel is asked to count. */
#pragma once

#include <linux/perf_event.h>
#include <stdint.h>

struct counter_event {
    char name[128];
    struct perf_event_attr attr; /* What to count, in user mode. The counter sets how. */
    uint32_t skid;               /* How many counts an overflow interrupt may come late. */
};

/* Accepts a libpfm4 name, one of perf's generic names, rHEX or mem:ADDR:x. */
int counter_event_parse(const char *name, struct counter_event *event);

/* The event for retired conditional branches on the CPU that the caller runs on. */
int counter_event_for_branches(struct counter_event *event);
