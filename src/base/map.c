#include "base/map.h"

#include <stdlib.h>

#include "base/alloc.h"

static struct map_slot *find(const struct map *map, uint64_t key) {
    return &map->slots[map_probe(map->slots, map->capacity, key)];
}

static void grow(struct map *map) {
    struct map old = *map;
    map->capacity = old.capacity ? 2 * old.capacity : 16;
    map->slots = alloc_zeroed(map->capacity * sizeof *map->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].value)
            *find(map, old.slots[i].key) = old.slots[i];
    free(old.slots);
}

uint64_t map_get(const struct map *map, uint64_t key) {
    return map->count ? find(map, key)->value : 0;
}

void map_put(struct map *map, uint64_t key, uint64_t value) {
    if (map_is_full(map))
        grow(map);
    struct map_slot *slot = find(map, key);
    map->count += !slot->value;
    *slot = (struct map_slot){key, value};
}

void map_remove(struct map *map, uint64_t key) {
    if (!map_get(map, key))
        return;
    struct map_slot *slot = find(map, key);
    slot->value = 0;
    map->count--;
    /* The rest of the cluster may have probed past the new hole, so place each again. */
    size_t mask = map->capacity - 1;
    for (size_t i = (slot - map->slots + 1) & mask; map->slots[i].value; i = (i + 1) & mask) {
        struct map_slot moved = map->slots[i];
        map->slots[i].value = 0;
        *find(map, moved.key) = moved;
    }
}

void map_free(struct map *map) {
    free(map->slots);
    *map = (struct map){0};
}
