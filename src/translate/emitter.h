/* emitter.h: the state of one region's translation, and the stages that share it. */
#pragma once

#include "translate/parking.h"

/* A direct branch, which is linked once the whole region has its place. */
struct branch {
    struct unit_link link;
    const struct block *block; /* Its target, if that is in the region. */
};

/* Under a trail: the blocks that have fallen into each other so far. */
struct open_run {
    uint64_t pc;
    uint32_t offset, first_stretch;
    VEC(uint8_t) shapes;
};

struct emitter {
    struct unit *unit;
    const struct source *source;
    struct code hot, cold;
    const struct block *block; /* The one being emitted. */
    /* These two are for the spots to come. */
    bool charged;
    struct parking parking;
    VEC(struct branch) branches;
    struct open_run run;
    struct map joins; /* Under a trail: the set of pcs that the region branches to. */
};

/* emit.c */

/* Starts a spot here. Code that is not a plain copy must be the last thing in its spot. */
struct unit_spot *emit_spot(struct emitter *emitter, uint64_t pc);

/* Makes sure that the current spot has come exactly as far as `pc`, and returns it. */
struct unit_spot *emit_spot_at(struct emitter *emitter, uint64_t pc);

/* Saves the registers for work that stands for the instruction at `pc`, and parks those that can
 * be. That work must reload the others. */
void emit_borrow(struct emitter *emitter, uint64_t pc, unsigned registers);

/* Brings in the parked registers that the instruction reads. */
void emit_fetch(struct emitter *emitter, const struct instruction *instruction);

/* `block` is the target's if that is in the region, or else NULL. */
void emit_branch(struct emitter *emitter, int condition, uint64_t target,
                 const struct block *block);
void emit_instruction(struct emitter *emitter, const struct instruction *instruction);

/* count.c */

/* Emits a block's instructions, and the charge for its tick if it has one. */
void emit_counted(struct emitter *emitter, const struct block *block);

/* points.c */

/* Emits the countdown ahead of the instruction, if that is a switch point. */
void emit_point(struct emitter *emitter, const struct instruction *instruction);

/* guard.c */

/* Leaves the cache unless the program's memory still has the block. */
void emit_source_check(struct emitter *emitter, const struct block *block);
void emit_probe(struct emitter *emitter, const struct probe *probe);

/* trail.c, for a source that leaves a trail */

void trail_begin_region(struct emitter *emitter, const struct region *region);

/* Returns whether the block starts a run. No other may be branched to. */
bool trail_begin_block(struct emitter *emitter, const struct block *block);
void trail_before_instruction(struct emitter *emitter, const struct instruction *instruction);

/* In place of emit_branch, for a tick. */
void trail_branch(struct emitter *emitter, int condition, const struct instruction *branch);

/* `next` is the pc of the block that will follow. Call it before any jump there. */
void trail_end_block(struct emitter *emitter, const struct block *block, uint64_t next);
