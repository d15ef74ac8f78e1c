/* unit_pool.h: the units that processes share, one for each read-only mapping of a file at some
 * address. They are loaded from the disk cache on first use, and saved there when they have grown.
 */
#pragma once

#include "translate/cache.h"

struct shared_unit {
    struct unit_key key;
    struct unit *unit;
    const struct instrument *instrument; /* The one that the key names, for its user to set. */
    uint32_t loaded_bytes;               /* Of hot code. */
    unsigned users;                      /* Whoever uses one counts itself here. */
};

struct unit_pool;

/* `cache_folder` may be NULL, and must outlive the pool. */
struct unit_pool *unit_pool_create(const char *cache_folder);
void unit_pool_destroy(struct unit_pool *pool);

int unit_pool_get(struct unit_pool *pool, const struct unit_key *key, struct shared_unit **shared);
