/* times.h: gives the wall time at an event, by a bounded table and a little reading.
 * Not every event has a time. The time at an event is the greatest of those up to it, since the
 * times of families that ran side by side need not rise from one event to the next. */
#pragma once

#include <tracefmt.h>

#include "base/vec.h"

/* All zeros is an empty one. */
struct times {
    uint64_t latest_ns; /* At the last event. */
    unsigned shift;
    VEC(uint64_t) marks; /* Item i is the time at event (i + 1) << shift. */
};

void times_mark(struct times *times);

/* Call it for every event, in order. */
static inline void times_reach(struct times *times, uint64_t event) {
    while (event >= (times->marks.count + 1) << times->shift)
        times_mark(times);
}

static inline void times_add(struct times *times, const struct tracefmt_event *event) {
    if (event->wall_ns > times->latest_ns)
        times->latest_ns = event->wall_ns;
    times_reach(times, event->number);
}

/* Moves the reader, and goes by the events that it can read. */
uint64_t times_at_event(const struct times *times, struct tracefmt_reader *reader, uint64_t event);

/* Gives the last event that has a time of its own and is at `ns` or before, or else the first. */
int times_find_event(const struct times *times, struct tracefmt_reader *reader, uint64_t ns,
                     uint64_t *found);
