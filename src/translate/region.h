/* region.h: finds the code to translate in one go: what can be reached from a pc without a call or
 * an indirect branch, which is about one function. So a stop pays for many blocks. */
#pragma once

#include "base/vec.h"
#include "translate/decode.h"
#include "translate/points.h"
#include "translate/unit.h"

/* The `size` bytes at `address` equal `value`. */
struct probe_condition {
    uint64_t address, value;
    unsigned size;
};

/* Makes code leave the cache at `pc` when all the conditions are met, or when it has counted
 * RUNTIME_ARRIVALS_LEFT down to 0. They can test a register at its RUNTIME_SPILL address. */
struct probe {
    uint64_t pc;
    const struct probe_condition *conditions;
    size_t condition_count;
};

/* A range of the program's code, all of one nature. */
struct source {
    uint64_t start, end;
    bool can_change; /* With no system call, so that each block must check its bytes. */
    bool is_stack;
    enum point_set points;
    bool leaves_trail;         /* See trail.h. No call, return or jump may then be inlined. */
    unsigned variances;        /* Those to deal with. */
    const struct probe *probe; /* Or NULL. */
    size_t (*read)(void *context, uint64_t address, void *bytes, size_t size);
    /* Or NULL. If it returns true, the page cannot change after all. */
    bool (*seal)(void *context, uint64_t page);
    void *context;
};

static inline bool source_contains(const struct source *source, uint64_t pc) {
    return pc >= source->start && pc < source->end;
}

enum { WAY_TAKEN, WAY_ONWARD, BLOCK_WAYS };

struct block {
    const struct instruction *instructions;
    size_t count;
    /* The blocks that follow, if they are in the region. A call goes onward when it returns. */
    struct block *ways[BLOCK_WAYS];
    unsigned parked; /* At its start. */
    uint32_t offset; /* Once it is emitted. */
};

static inline const struct instruction *block_last(const struct block *block) {
    return &block->instructions[block->count - 1];
}

struct region {
    VEC(struct instruction) instructions;
    VEC(struct block) blocks; /* The first starts at the pc. The rest keep the program's order. */
};

enum { REGION_MAX_INSTRUCTIONS = 2048 };

/* Stops at blocks that `unit` has already, other than the one at `pc`. */
void region_find(struct region *region, struct unit *unit, const struct source *source,
                 uint64_t pc);
void region_free(struct region *region);
