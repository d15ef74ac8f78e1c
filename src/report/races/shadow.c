#include "report/races/shadow.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/alloc.h"

/* Accesses are scattered, so huge pages save most of their misses in the TLB. */
static struct shadow_page *create_page(struct shadow_pool *pool) {
    enum { SLAB_BYTES = 2 << 20 };
    if (pool->spare.count == 0) {
        struct shadow_page *slab = alloc_checked(aligned_alloc(SLAB_BYTES, SLAB_BYTES));
        madvise(slab, SLAB_BYTES, MADV_HUGEPAGE);
        vec_push(&pool->slabs, slab);
        for (size_t i = SLAB_BYTES / sizeof *slab; i-- > 0;)
            vec_push(&pool->spare, slab + i);
    }
    return memset(pool->spare.items[--pool->spare.count], 0, sizeof(struct shadow_page));
}

static struct shadow_page *shared_page(struct shadow *shadow, const struct mapping *mapping,
                                       tracee_address address) {
    enum { OFFSET_BITS = 36 };
    uint64_t id = mapping->object ? mapping->object->id : -mapping->origin;
    uint64_t key = id << OFFSET_BITS ^ (address - mapping->start + mapping->offset) / PAGE_BYTES;
    struct shadow_page *page = map_get_pointer(&shadow->pool->shared, key);
    if (!page) {
        page = create_page(shadow->pool);
        page->is_shared = true;
        map_put_pointer(&shadow->pool->shared, key, page);
    }
    page->is_outside |= mapping->object && mapping->object->is_outside;
    return page;
}

struct shadow_page *shadow_look_up(struct shadow *shadow, tracee_address address, bool creates) {
    uint64_t number = address / PAGE_BYTES;
    struct shadow_page *page = map_get_pointer(&shadow->pages, number);
    if (!page) {
        const struct mapping *mapping = space_find(shadow->space, address);
        if (mapping && mapping->shared)
            page = shared_page(shadow, mapping, address);
        else if (creates)
            page = create_page(shadow->pool);
        if (page)
            map_put_pointer(&shadow->pages, number, page);
    }
    shadow->recent[number % RECENT_PAGES] = (struct recent_page){number + 1, page};
    return page;
}

struct sync_word *shadow_sync_at(struct shadow_page *page, size_t index) {
    if (!page->syncs)
        page->syncs = alloc_zeroed(PAGE_WORDS * sizeof(struct sync_word *));
    if (!page->syncs[index])
        page->syncs[index] = alloc_zeroed(sizeof(struct sync_word));
    page->words[index].labels |= WORD_SYNCHRONISES;
    return page->syncs[index];
}

static void drop_syncs(struct shadow_page *page, size_t first, size_t end) {
    for (size_t i = first; page->syncs && i < end; i++) {
        if (!page->syncs[i])
            continue;
        for (int half = 0; half < HALVES; half++)
            vec_free(&page->syncs[i]->clocks[half].of);
        free(page->syncs[i]);
        page->syncs[i] = NULL;
    }
}

static void free_page(struct shadow_pool *pool, struct shadow_page *page) {
    drop_syncs(page, 0, PAGE_WORDS);
    free(page->syncs);
    vec_push(&pool->spare, page);
}

static void drop_page(struct shadow *shadow, uint64_t number) {
    struct shadow_page *page = map_get_pointer(&shadow->pages, number);
    if (!page)
        return;
    if (!page->is_shared)
        free_page(shadow->pool, page);
    map_remove(&shadow->pages, number);
    shadow->recent[number % RECENT_PAGES].key = 0;
}

void shadow_clear(struct shadow *shadow, tracee_address start, uint64_t size) {
    for (tracee_address at = start, end = start + size; at < end; at = page_ceiling(at + 1)) {
        struct shadow_page *page = shadow_page_at(shadow, at, false);
        if (!page)
            continue;
        size_t first = shadow_index(at), last = shadow_index(MIN(end, page_ceiling(at + 1)) - 1);
        if (last - first == PAGE_WORDS - 1 && !page->is_shared) {
            drop_page(shadow, at / PAGE_BYTES);
            continue;
        }
        drop_syncs(page, first, last + 1);
        memset(&page->words[first], 0, (last + 1 - first) * sizeof *page->words);
    }
}

void shadow_unmap(struct shadow *shadow, tracee_address start, uint64_t size) {
    uint64_t first = start / PAGE_BYTES, count = howmany(size, PAGE_BYTES);
    for (uint64_t i = 0; i < MIN(count, RECENT_PAGES); i++)
        shadow->recent[(first + i) % RECENT_PAGES].key = 0;
    if (count <= shadow->pages.capacity) {
        for (uint64_t i = 0; i < count; i++)
            drop_page(shadow, first + i);
        return;
    }
    VEC(uint64_t) numbers = {0};
    for (size_t i = 0; i < shadow->pages.capacity; i++)
        if (shadow->pages.slots[i].value && shadow->pages.slots[i].key - first < count)
            vec_push(&numbers, shadow->pages.slots[i].key);
    vec_each (number, &numbers)
        drop_page(shadow, *number);
    vec_free(&numbers);
}

static void free_pages(struct shadow_pool *pool, struct map *pages, bool is_shared) {
    for (size_t i = 0; i < pages->capacity; i++) {
        struct shadow_page *page = (void *)pages->slots[i].value;
        if (page && page->is_shared == is_shared)
            free_page(pool, page);
    }
    map_free(pages);
}

void shadow_free(struct shadow *shadow) {
    free_pages(shadow->pool, &shadow->pages, false);
}

void shadow_pool_free(struct shadow_pool *pool) {
    free_pages(pool, &pool->shared, true);
    vec_each (slab, &pool->slabs)
        free(*slab);
    vec_free(&pool->slabs);
    vec_free(&pool->spare);
}
