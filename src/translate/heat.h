/* heat.h: learns how often each block of a unit runs, so that arrange.h can lay the unit out.
 *
 * A unit that keeps heat has a record of each block in its annex, with the block's bytes, so it can
 * be translated again with no tracee. While the unit counts, its code also steps counters. Those
 * are the tracee's to write, so they may steer a layout, but nothing else. */
#pragma once

#include "translate/emitter.h"

struct heat {
    uint32_t count;
    /* For a block that ends in a dispatch: the low half of its last target, and how often that was
     * not the one before. */
    uint32_t target, changes;
};

/* The block's bytes follow it, and then those of its linkage jump. */
struct heat_record {
    uint32_t pc;       /* The low half. */
    uint32_t counters; /* Their offset in the unit, or 0. */
    struct heat heat;  /* From before those. */
    uint16_t size;
    uint8_t linkage_size : 4, spins : 4;
    uint8_t linkage_skip : 7; /* From the call's target. */
    bool dispatches : 1;
} __attribute__((packed));

/* A unit that is instrumented or redirected is of no use to others, and is left as it is. */
static inline bool heat_is_kept(const struct unit *unit) {
    return unit->keeps_heat && !unit->instrument && !unit->hot_places.count;
}

/* Adds a record of emitter->block, and finds it counters if the unit counts. */
void heat_begin_block(struct emitter *emitter, struct heat earlier);

/* Each of these does nothing for a block with no counters. The first destroys the flags. */
void heat_count(struct emitter *emitter);
void heat_count_keeping_flags(struct emitter *emitter);
void heat_note_target(struct emitter *emitter); /* It is in r11, and rcx is parked. */

/* What the record says, together with its counters. */
struct heat heat_of(const struct unit *unit, const struct heat_record *record);
struct heat heat_sum(struct heat one, struct heat other);
