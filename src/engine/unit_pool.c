#include "engine/unit_pool.h"

#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/debug.h"
#include "base/error.h"
#include "tracee/layout.h"

enum { MOST_KEPT = 128, SMALLEST_UNIT = 4 << 20, EXPANSION = 16 };

struct unit_pool {
    const char *cache_folder;
    VEC(struct shared_unit *) units; /* The most recently used last. */
    bool saved_any;
};

struct unit_pool *unit_pool_create(const char *cache_folder) {
    struct unit_pool *pool = alloc_zeroed(sizeof *pool);
    pool->cache_folder = cache_folder;
    return pool;
}

/* A program such as node meets a little new code in every run. Translating that again costs less
 * than writing all the rest. */
static bool is_worth_saving(const struct shared_unit *shared) {
    enum { ALWAYS_SAVED_BYTES = 2 << 20, LEAST_GROWTH = 128 };
    uint32_t bytes = shared->unit->header->hot_end;
    return shared->unit->changed && (bytes < ALWAYS_SAVED_BYTES || bytes < shared->loaded_bytes ||
                                     bytes - shared->loaded_bytes > bytes / LEAST_GROWTH);
}

static void retire(struct unit_pool *pool, size_t index) {
    struct shared_unit *shared = pool->units.items[index];
    if (pool->cache_folder && is_worth_saving(shared) && !shared->unit->instrument &&
        !shared->unit->hot_places.count) {
        cache_save(pool->cache_folder, &shared->key, shared->unit);
        pool->saved_any = true;
    }
    unit_destroy(shared->unit);
    free(shared);
    vec_remove(&pool->units, index, 1);
}

void unit_pool_destroy(struct unit_pool *pool) {
    while (pool->units.count > 0)
        retire(pool, pool->units.count - 1);
    if (pool->saved_any)
        cache_trim(pool->cache_folder);
    vec_free(&pool->units);
    free(pool);
}

static uint32_t size_for(const struct unit_key *key) {
    uint32_t size = SMALLEST_UNIT;
    while (size < UNIT_ROOM && size < (key->end - key->start) * EXPANSION)
        size *= 2;
    return size;
}

/* Under a low limit, only the units used last keep their descriptors. The others go on serving
 * those who have mapped them, and a process that comes later gets a new one. */
static void spare_descriptors(struct unit_pool *pool) {
    enum { NEEDED_ELSEWHERE = 12 };
    long allowed = (sysconf(_SC_OPEN_MAX) - NEEDED_ELSEWHERE) / 2;
    for (size_t i = pool->units.count; i-- > 0;) {
        struct shared_unit *shared = pool->units.items[i];
        if (shared->unit->fd >= 0 && --allowed <= 0)
            unit_close_file(shared->unit);
        if (shared->unit->fd < 0 && shared->users == 0)
            retire(pool, i);
    }
}

int unit_pool_get(struct unit_pool *pool, const struct unit_key *key, struct shared_unit **shared) {
    for (size_t i = pool->units.count; i-- > 0;) {
        *shared = pool->units.items[i];
        if (memcmp(&(*shared)->key, key, sizeof *key) == 0 && (*shared)->unit->fd >= 0) {
            vec_remove(&pool->units, i, 1);
            vec_push(&pool->units, *shared);
            return 0;
        }
    }
    for (size_t i = 0; i < pool->units.count && pool->units.count >= MOST_KEPT; i++)
        if (pool->units.items[i]->users == 0)
            retire(pool, i);
    spare_descriptors(pool);
    struct unit *unit;
    TRY(unit_create((struct cache_address){key->base}, size_for(key), &unit));
    if (pool->cache_folder)
        cache_load(pool->cache_folder, key, unit);
    *shared = alloc_copy(&(struct shared_unit){.key = *key, .unit = unit}, sizeof **shared);
    (*shared)->loaded_bytes = unit->header->hot_end;
    DEBUG_LOG("a unit for %#lx-%#lx starts with %zu spots", key->start, key->end,
              unit->spots.count);
    vec_push(&pool->units, *shared);
    return 0;
}
