/* instrument.h: the one way to add code to a translation.
 *
 * The translator calls each hook that is not NULL as it emits, and the hook writes code with
 * emitter.h and assemble.h. That code must leave the program's flags and memory alone, and borrow
 * any register that it uses. A task that stops ahead of an instruction may run its hooks' code
 * again, or be stepped past the instruction with none. See docs/internals/translator.md. */
#pragma once

#include "translate/operands.h"

struct block;
struct emitter;
struct instrument;

enum instrument_need {
    NEEDS_NO_SAVING = 128,     /* Its code serves one command, so no unit goes to disk. */
    NEEDS_EVERY_JUMP = 1,      /* No PLT entry is copied into its callers. */
    NEEDS_SINGLE_RUNS = 2,     /* No compare runs twice. */
    NEEDS_CURSOR = 4,          /* A parked r10 carries its word in place of the first budget. */
    NEEDS_ONE_TRANSLATION = 8, /* Of each page: code does not move to a sealed unit. */
    NEEDS_ONE_BUDGET = 16,     /* The second takes all ticks, so that code can read them. */
};

typedef void instruction_hook(struct emitter *, const struct instruction *);

struct instrument {
    char name[24];   /* Keys the units on disk, so it stands for all that the hooks' code can be. */
    unsigned needs;  /* A set of instrument_need. */
    size_t room;     /* Bytes for each region, if its hooks write more than a few instructions. */
    uint64_t leader; /* A pc at which a block must start, or 0. */

    /* Returns the one that takes its place in the file `name`, or in anonymous memory for NULL. */
    const struct instrument *(*for_file)(const char *name);

    /* At the start of emitter->block. Returns whether later regions may branch there. */
    bool (*begin_block)(const struct instrument *self, struct emitter *);
    /* These three come ahead of an instruction, in this order. */
    instruction_hook *instruction; /* Any. */
    void (*access)(struct emitter *, const struct instruction *, const struct memory_accesses *);
    instruction_hook *transfer; /* A call, return, jump or other end of a block that is no tick. */
    instruction_hook *taken;    /* On the way of a conditional branch that is taken. */
    /* Ahead of any jump to the next block. `next` will be emitted next, or is NULL. */
    void (*end_block)(struct emitter *, const struct block *next);
};

/* Room for an engine's client, a probe and a unit's own. */
struct instruments {
    const struct instrument *items[3];
    size_t count;
    unsigned needs; /* Of them all. */
};

static inline void instruments_add(struct instruments *set, const struct instrument *instrument) {
    if (!instrument)
        return;
    set->items[set->count++] = instrument;
    set->needs |= instrument->needs;
}
