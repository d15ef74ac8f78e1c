/* holders.h: finds the other processes that have perf events open.
 * /proc does not tell an event's type, CPU or pinning, so they are suspects only. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "base/vec.h"

struct holder {
    pid_t pid;
    char command[160];  /* The start of its command line, in whatever bytes it chose. */
    size_t descriptors; /* Open perf events. */
    size_t mappings;    /* Mapped ones, which outlive their descriptors. */
    char cgroup[160];   /* A cgroup's folder that it has open, as perf does to count one, or "". */
};

struct holders {
    VEC(struct holder) found; /* Those with the most events come first. */
    size_t uninspected;       /* Processes that the caller may not look into. */
};

void holders_scan(struct holders *holders);
void holders_free(struct holders *holders);
