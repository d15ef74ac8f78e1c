#include "engine/unit_pool.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/common_lock.h"
#include "base/debug.h"
#include "base/error.h"
#include "base/failpoint.h"
#include "engine/buffer.h"
#include "tracee/layout.h"
#include "translate/arrange.h"
#include "translate/heat.h"

enum { MOST_KEPT = 128 };

enum {
    REVIEW_TICKS = 1 << 24,
    RESTLESS_REVIEW_TICKS = 1 << 10,
    /* Counting goes on until it has cost more than arranging will, and twice as long each time. */
    LEAST_AGE = 16,
    SPOTS_FOR_EACH_MORE = 2048,
    MOST_DOUBLINGS = 8,
    /* It starts again once over a quarter of the reviews find a task in code that is not hot. */
    COOL_SCORE = 3,
    MOST_COOLNESS = 12,
};

struct unit_pool {
    const char *cache_folder;
    VEC(struct shared_unit *) units; /* The most recently used last. */
    bool saved_any;
    uint64_t ticks;   /* Since the last review. */
    bool is_restless; /* For tests: a short run meets every kind of arrangement. */
};

struct unit_pool *unit_pool_create(const char *cache_folder) {
    struct unit_pool *pool = alloc_zeroed(sizeof *pool);
    pool->cache_folder = cache_folder;
    pool->is_restless = failpoint("restless_units");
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

static bool find_counters(struct shared_unit *shared, struct runtime *runtime) {
    struct unit *unit = shared->unit;
    if (!unit->counters)
        unit->counters = runtime_share(runtime, unit_counter_bytes(unit), &shared->counters_offset);
    return unit->counters != NULL;
}

static void arrange(const struct unit_pool *pool, struct shared_unit *shared, bool counts) {
    struct source source = {shared->key.start, shared->key.end, .variances = shared->key.variances};
    AUTO_ASIDE;
    arrange_unit(shared->unit, &source,
                 (counts ? ARRANGE_COUNTING : 0) |
                     (pool->is_restless && shared->arrangements % 2 ? ARRANGE_PAIRED : 0));
    shared->loaded_bytes = shared->age = shared->coolness = 0;
    shared->arrangements += !counts;
}

void unit_pool_stop_counting(struct unit_pool *pool, struct shared_unit *shared) {
    if (heat_is_kept(shared->unit))
        arrange(pool, shared, false);
    else
        unit_clear(shared->unit);
    shared->unit->counts = false;
}

static uint64_t review_ticks(const struct unit_pool *pool) {
    return pool->is_restless ? RESTLESS_REVIEW_TICKS : REVIEW_TICKS;
}

uint64_t unit_pool_patience(const struct unit_pool *pool) {
    return review_ticks(pool) - MIN(pool->ticks, review_ticks(pool) / 8 * 7);
}

void unit_pool_note_ticks(struct unit_pool *pool, uint64_t ticks) {
    pool->ticks += ticks;
}

static bool has_aged(struct shared_unit *shared) {
    size_t enough = LEAST_AGE + shared->unit->spots.count / SPOTS_FOR_EACH_MORE;
    return ++shared->age >= enough << MIN(shared->arrangements, MOST_DOUBLINGS);
}

static bool has_cooled(const struct unit_pool *pool, struct shared_unit *shared, uint32_t offset) {
    if (pool->is_restless)
        return has_aged(shared);
    if (unit_locate(shared->unit, offset).is_hot)
        shared->coolness -= shared->coolness > 0;
    else
        shared->coolness += COOL_SCORE;
    return shared->coolness >= MOST_COOLNESS;
}

void unit_pool_review(struct unit_pool *pool, struct runtime *runtime, const struct unit *unit,
                      uint32_t offset) {
    /* Any other stop tells nothing of where the ticks go, so it has to wait longer. */
    if (pool->ticks < (unit ? review_ticks(pool) / 2 : review_ticks(pool) * 2))
        return;
    pool->ticks = 0;
    vec_each (item, &pool->units) {
        struct shared_unit *shared = *item;
        bool counts = shared->unit->counts;
        if (!shared->users || !heat_is_kept(shared->unit))
            continue;
        if (counts ? has_aged(shared)
                   : shared->unit == unit && has_cooled(pool, shared, offset) &&
                         find_counters(shared, runtime))
            arrange(pool, shared, !counts);
    }
}

static void retire(struct unit_pool *pool, size_t index) {
    struct shared_unit *shared = pool->units.items[index];
    struct unit *unit = shared->unit;
    if (pool->cache_folder && unit->counts && heat_is_kept(unit))
        arrange(pool, shared, false);
    if (unit->counters) {
        madvise(unit->counters, unit_counter_bytes(unit), MADV_REMOVE);
        munmap(unit->counters, unit_counter_bytes(unit));
    }
    if (pool->cache_folder && is_worth_saving(shared) && !shared->unit->instrument &&
        !shared->unit->hot_places.count &&
        !(shared->instrument && (shared->instrument->needs & NEEDS_NO_SAVING))) {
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

int unit_pool_get(struct unit_pool *pool, struct runtime *runtime, const struct unit_key *key,
                  struct shared_unit **shared) {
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
    TRY(unit_create((struct cache_address){key->base}, key->size, &unit));
    if (pool->cache_folder) {
        AUTO_ASIDE;
        cache_load(pool->cache_folder, key, unit);
    }
    *shared = alloc_copy(&(struct shared_unit){.key = *key, .unit = unit}, sizeof **shared);
    (*shared)->loaded_bytes = unit->header->hot_end;
    unit->keeps_heat = !key->instrument[0];
    unit->counts = unit->keeps_heat && !unit->spots.count && find_counters(*shared, runtime);
    DEBUG_LOG("a unit for %#lx-%#lx starts with %zu spots", key->start, key->end,
              unit->spots.count);
    vec_push(&pool->units, *shared);
    return 0;
}
