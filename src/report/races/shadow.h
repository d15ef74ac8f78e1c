/* shadow.h: what is remembered of each aligned 8 bytes of the program's memory: a few of the latest
 * accesses, and a clock if some of the bytes are used to synchronise. Memory that processes share
 * has one shadow, wherever each of them has it. */
#pragma once

#include "base/map.h"
#include "report/races/clocks.h"
#include "tracee/space.h"

enum { WORD_BYTES = 8, PAGE_WORDS = PAGE_BYTES / WORD_BYTES, CELLS = 3, RECENT_PAGES = 1 << 14 };

/* From its low end a stamp has the bytes touched, whether they were written, a slot and a time. */
enum { STAMP_BYTES = 0xff, STAMP_WRITES = 0x100, STAMP_SLOT_SHIFT = 9 };
enum { STAMP_TIME_SHIFT = STAMP_SLOT_SHIFT + SLOT_BITS };
_Static_assert(STAMP_TIME_SHIFT + TIME_BITS == 64, "a stamp is one word");

/* A label is the number of a site, and says if later accesses from there share the cell. */
enum { LABEL_BITS = 21, LABEL_MERGED = 1 << (LABEL_BITS - 1) };
#define WORD_SYNCHRONISES (1UL << 63)

struct shadow_word {
    uint64_t stamps[CELLS]; /* 0 for a free cell. */
    uint64_t labels;        /* One for each, and WORD_SYNCHRONISES. */
};

enum { HALVES = 2, HALF_BYTES = WORD_BYTES / HALVES };

struct sync_word {
    struct vector_clock
        clocks[HALVES]; /* Neighbours of 4 bytes have nothing to do with each other. */
    uint8_t bytes;
    const struct actor *writer; /* That holds the read-write lock which starts here. */
};

#define UNORDERED_WRITES UINT64_MAX

struct shadow_page {
    struct shadow_word words[PAGE_WORDS];
    _Alignas(64) uint64_t last_write; /* A stamp that is after all writes, or 0, or that. */
    struct sync_word **syncs;         /* NULL, or one for each word. */
    bool is_shared;
    bool is_outside; /* Unrecorded processes may order what happens to it. */
};

/* A family's pages. All zeros is an empty one. */
struct shadow_pool {
    VEC(void *) slabs;
    VEC(struct shadow_page *) spare;
    struct map shared; /* By object and offset. */
};

/* One address space's. Start with all zeros, and `pool`. */
struct shadow {
    struct space *space;
    struct shadow_pool *pool;
    struct map pages; /* By number. */
    struct recent_page {
        uint64_t key; /* Its number plus one. */
        struct shadow_page *page;
    } recent[RECENT_PAGES];
};

struct shadow_page *shadow_look_up(struct shadow *shadow, tracee_address address, bool creates);

/* NULL if nothing is known of the page, unless it `creates` one. */
static inline struct shadow_page *shadow_page_at(struct shadow *shadow, tracee_address address,
                                                 bool creates) {
    const struct recent_page *recent = &shadow->recent[address / PAGE_BYTES % RECENT_PAGES];
    if (__builtin_expect(recent->key == address / PAGE_BYTES + 1 && (recent->page || !creates), 1))
        return recent->page;
    return shadow_look_up(shadow, address, creates);
}

static inline size_t shadow_index(tracee_address address) {
    return address / WORD_BYTES % PAGE_WORDS;
}

/* Any number will do for the address. */
static inline void shadow_prefetch(const struct shadow *shadow, tracee_address address) {
    uintptr_t page = (uintptr_t)shadow->recent[address / PAGE_BYTES % RECENT_PAGES].page;
    __builtin_prefetch((void *)(page + shadow_index(address) * sizeof(struct shadow_word)));
}

/* Makes one, with no bytes, if there is none. */
struct sync_word *shadow_sync_at(struct shadow_page *page, size_t index);

/* The first is for memory that is allocated anew. The second is for a change of mappings, which
 * other processes do not notice. */
void shadow_clear(struct shadow *shadow, tracee_address start, uint64_t size);
void shadow_unmap(struct shadow *shadow, tracee_address start, uint64_t size);

void shadow_free(struct shadow *shadow);
void shadow_pool_free(struct shadow_pool *pool);
