/* read_filter.h: the reads that the running thread has made since its turn began or it released.
 * Another of the same bytes tells nothing new, and this takes less of the cache than the shadow. */
#pragma once

#include <string.h>

#include "report/races/clocks.h"

enum { FILTER_ENTRIES = 1 << 17, FILTER_SIZE_SHIFT = 47, FILTER_ERA_SHIFT = 54 };

/* Start with all zeros. */
struct read_filter {
    const struct actor *actor;
    uint64_t since;
    uint64_t era; /* In the high bits of each entry that still counts. */
    uint64_t entries[FILTER_ENTRIES];
};

/* Forgets all unless both are as they were. Returns the era. */
static inline uint64_t read_filter_renew(struct read_filter *filter, const struct actor *actor,
                                         uint64_t since) {
    if (filter->actor == actor && filter->since == since)
        return filter->era;
    filter->actor = actor;
    filter->since = since;
    if (!(filter->era += 1UL << FILTER_ERA_SHIFT))
        memset(filter->entries, 0, sizeof filter->entries);
    return filter->era;
}

static inline uint64_t *read_filter_entry(struct read_filter *filter, uint64_t address,
                                          unsigned size) {
    uint64_t element = address >> __builtin_ctz(size | 0x100);
    return &filter->entries[(element + element / FILTER_ENTRIES * 0x9e37) % FILTER_ENTRIES];
}

static inline uint64_t read_filter_key(uint64_t era, uint64_t address, unsigned size) {
    return era | (uint64_t)size << FILTER_SIZE_SHIFT | address;
}
