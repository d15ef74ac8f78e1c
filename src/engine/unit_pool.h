/* unit_pool.h: the units that processes share, one for each read-only mapping of a file at some
 * address. They are loaded from the disk cache on first use, and saved there when they have grown.
 * One that is not loaded counts how its code runs, and is arranged by that before it is saved.
 */
#pragma once

#include "translate/cache.h"

struct shared_unit {
    struct unit_key key;
    struct unit *unit;
    const struct instrument *instrument; /* The one that the key names, for its user to set. */
    uint32_t loaded_bytes;               /* Of hot code. */
    unsigned users;                      /* Whoever uses one counts itself here. */
    off_t counters_offset;               /* In the runtime's file. */
    unsigned age;                        /* The reviews for which it has counted. */
    unsigned coolness; /* A score of those that have found a task in code that is not hot. */
    unsigned arrangements;
};

struct runtime;
struct unit_pool;

/* `cache_folder` may be NULL, and must outlive the pool. */
struct unit_pool *unit_pool_create(const char *cache_folder);
void unit_pool_destroy(struct unit_pool *pool);

int unit_pool_get(struct unit_pool *pool, struct runtime *runtime, const struct unit_key *key,
                  struct shared_unit **shared);

/* The pool decides when its units count, and when they are arranged. For that it wants an
 * EXIT_BUDGET after about as many ticks as its patience. */
uint64_t unit_pool_patience(const struct unit_pool *pool);
void unit_pool_note_ticks(struct unit_pool *pool, uint64_t ticks);

/* That clears the unit. */
void unit_pool_stop_counting(struct unit_pool *pool, struct shared_unit *shared);

/* It may clear any unit. `unit` and `offset` are those of an EXIT_BUDGET, or NULL and any. */
void unit_pool_review(struct unit_pool *pool, struct runtime *runtime, const struct unit *unit,
                      uint32_t offset);
