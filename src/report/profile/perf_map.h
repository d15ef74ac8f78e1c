/* perf_map.h: the names that a JIT compiler wrote to /tmp/perf-PID.map while it was recorded.
 * The trace does not hold what a program writes, so they are read from the replayed memory. */
#pragma once

#include "base/map.h"
#include "tracee/task.h"

struct perf_map_entry {
    tracee_address start, end;
    uint64_t event; /* That wrote it. */
    char name[];
};

/* All zeros is an empty one. */
struct perf_maps {
    struct map processes;
    uint64_t event;   /* The latest that perf_maps_watch has seen. */
    bool has_any;     /* A process has opened one. */
    bool is_complete; /* Set it for a second replay, which adds nothing. */
};

/* Show it every event in order. If it returns true, call perf_maps_take with the task there. */
bool perf_maps_watch(struct perf_maps *maps, uint32_t process, const struct tracefmt_event *event);
void perf_maps_take(struct perf_maps *maps, struct task *task, uint32_t process,
                    const struct tracefmt_event *event);

/* The latest entry for the address so far, else the first to come, else NULL. */
const struct perf_map_entry *perf_maps_find(struct perf_maps *maps, uint32_t process,
                                            tracee_address pc);

/* Whether there is now an entry for an address that had none when it was looked up. */
bool perf_maps_came_late(struct perf_maps *maps);
void perf_maps_free(struct perf_maps *maps);
