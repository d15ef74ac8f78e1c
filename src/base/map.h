/* map.h: a hash table from 64-bit keys to non-zero 64-bit values or pointers.
 * All zeros is an empty one. It does not own what its values point to. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct map_slot {
    uint64_t key, value;
};

struct map {
    struct map_slot *slots; /* A value of 0 marks a free one. */
    size_t count, capacity;
};

/* The index of the slot that holds `key`, or of the free one where it would go. */
static inline size_t map_probe(const struct map_slot *slots, size_t capacity, uint64_t key) {
    size_t mask = capacity - 1, index = (key * 0x9e3779b97f4a7c15 >> 32) & mask;
    while (slots[index].value && slots[index].key != key)
        index = (index + 1) & mask;
    return index;
}

/* Whether the next map_put allocates. */
static inline bool map_is_full(const struct map *map) {
    return 2 * map->count >= map->capacity;
}

/* Returns 0 for a key that is absent. */
uint64_t map_get(const struct map *map, uint64_t key);
void map_put(struct map *map, uint64_t key, uint64_t value);
void map_remove(struct map *map, uint64_t key);
void map_free(struct map *map);

static inline void *map_get_pointer(const struct map *map, uint64_t key) {
    return (void *)(uintptr_t)map_get(map, key);
}

static inline void map_put_pointer(struct map *map, uint64_t key, void *value) {
    map_put(map, key, (uintptr_t)value);
}
