/* cache.h: keeps units on disk between runs. It is only ever a saving: an entry that is missing,
 * stale or damaged is made again, and a folder that cannot be written is left alone. So is one that
 * another user owns or can write, since its entries are code. */
#pragma once

#include <tracefmt.h>

#include "translate/instrument.h"
#include "translate/unit.h"

/* All that a unit's bytes depend on, beside this build of reprise and the CPU's vendor. */
struct unit_key {
    struct tracefmt_content content;
    uint64_t offset, start, end; /* The mapping. */
    uint64_t base;
    uint32_t size, variances;
    char instrument[sizeof((struct instrument){0}.name)];
};

/* Fills an empty unit, if the folder has it. */
void cache_load(const char *folder, const struct unit_key *key, struct unit *unit);

/* Replaces the entry in one step, so that other runs see the old one or the new. */
void cache_save(const char *folder, const struct unit_key *key, const struct unit *unit);

/* Removes the entries used longest ago, until the folder is within its size cap. */
void cache_trim(const char *folder);
