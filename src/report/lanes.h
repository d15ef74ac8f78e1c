/* lanes.h: packs the running of all threads on as few tracks as hold it, one for each CPU that was
 * busy at once. A trace names no lane, so they follow from the times alone. They are drawn from
 * the first overlap on. */
#pragma once

#include "base/vec.h"
#include "report/chrome_trace.h"

struct lane_slice {
    struct chrome_track thread;
    const char *program; /* It lasts until lanes_end. */
    uint64_t event, start_ns, end_ns;
};

/* All zeros is none. */
struct lanes {
    VEC(struct lane_slice) latest; /* Of each lane. */
};

/* Slices come roughly in the order of their ends. */
void lanes_add(struct lanes *lanes, struct chrome_trace *trace, struct lane_slice slice);
void lanes_end(struct lanes *lanes, struct chrome_trace *trace);
