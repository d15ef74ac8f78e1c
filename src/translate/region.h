/* region.h: finds the code to translate in one go: what can be reached from a pc without a call or
 * an indirect branch, which is about one function. So a stop pays for many blocks. */
#pragma once

#include "base/vec.h"
#include "translate/instrument.h"
#include "translate/unit.h"

struct block;

/* A range of the program's code, all of one nature. */
struct source {
    tracee_address start, end;
    bool can_change; /* So each block is a whole of its own, and as a rule checks its bytes. */
    bool is_stack;
    uint8_t overhang; /* How far an instruction may reach past the end. It then checks its bytes. */
    unsigned variances; /* Those to deal with. */
    struct instruments instruments;
    size_t (*read)(void *context, tracee_address address, void *bytes, size_t size);
    /* The rest are for code that can change, and each may be NULL. With true from the first, a
     * change to the page is noticed with no check. */
    bool (*watch)(void *context, tracee_address page);
    bool (*is_restless)(void *context, tracee_address address, size_t size);
    void (*revive)(void *context, tracee_address page); /* Before its blocks are looked for. */
    /* The unit's last spot starts this block. A jump from there to `way_out` is an EXIT_STALE. */
    void (*note_block)(void *context, const struct block *block, uint32_t way_out);
    void *context;
};

static inline bool source_contains(const struct source *source, tracee_address pc) {
    return pc >= source->start && pc < source->end;
}

enum { WAY_TAKEN, WAY_ONWARD, BLOCK_WAYS };

struct block {
    const struct instruction *instructions;
    size_t count;
    struct instruction linkage; /* If it calls a PLT entry, the jump of that. Otherwise zeros. */
    /* The blocks that follow, if they are in the region. A call goes onward when it returns. */
    struct block *ways[BLOCK_WAYS];
    bool is_join;    /* Something leads here other than the block that lies before it. */
    unsigned parked; /* At its start. */
    /* Once it is emitted. The second is for a way in that has set its marks already. */
    uint32_t offset, past_marks;
};

static inline const struct instruction *block_last(const struct block *block) {
    return &block->instructions[block->count - 1];
}

static inline bool block_dispatches(const struct block *block) {
    enum instruction_kind kind = block_last(block)->kind;
    return block->linkage.length ||
           (kind >= INSTRUCTION_INDIRECT_JUMP && kind <= INSTRUCTION_RETURN);
}

struct region {
    VEC(struct instruction) instructions;
    VEC(struct block) blocks; /* The first starts at the pc. The rest keep the program's order. */
};

enum { REGION_MAX_INSTRUCTIONS = 2048 };

/* Stops at blocks that `unit` has already, other than the one at `pc`. */
void region_find(struct region *region, struct unit *unit, const struct source *source,
                 tracee_address pc);
void region_free(struct region *region);
