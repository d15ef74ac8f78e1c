/* emitter.h: the state of one region's translation, and what its stages and instruments call. */
#pragma once

#include "translate/parking.h"

/* A direct branch, which is linked once the whole region has its place. */
struct branch {
    struct unit_link link;
    const struct block *block; /* Its target, if that is in the region. */
    const struct block *from;
};

/* Ticks that have been taken from a budget, for branches that are still ahead. */
struct credit {
    uint8_t ticks, budget;
};

struct emitter {
    struct unit *unit;
    const struct source *source;
    struct instruments instruments; /* The source's and the unit's. */
    struct code hot, cold;
    const struct block *block; /* The one being emitted. */
    uint32_t counters;         /* The block's, for heat.h, or 0. */
    /* These three are for the spots to come. */
    bool is_hot;
    struct credit credit;
    struct parking parking;
    VEC(struct branch) branches;
};

/* Calls a hook of each instrument that has it. */
#define EMIT_HOOKS(emitter, hook, ...)                                                             \
    vec_each (instrument, &(emitter)->instruments)                                                 \
        if ((*instrument)->hook)                                                                   \
    (*instrument)->hook(emitter, __VA_ARGS__)

/* translate.c */

struct emitter emitter_for(struct unit *unit, const struct source *source);
bool emitter_has_room(const struct emitter *emitter); /* For REGION_MAX_INSTRUCTIONS. */

/* Emits a landing pad. The body of its entry is whatever comes next. */
void emit_pad(struct emitter *emitter, tracee_address pc);

/* Links the branches so far, whose blocks must all have their place. */
void emit_links(struct emitter *emitter);

/* emit.c */

/* Starts a spot here. Code that is not a plain copy must be the last thing in its spot. */
struct unit_spot *emit_spot(struct emitter *emitter, tracee_address pc);

/* Makes sure that the current spot has come exactly as far as `pc`, and returns it. */
struct unit_spot *emit_spot_at(struct emitter *emitter, tracee_address pc);

/* Saves the registers for work that stands for the instruction at `pc`, and parks those that can
 * be. That work must reload the others. */
void emit_borrow(struct emitter *emitter, tracee_address pc, unsigned registers);

/* Brings in the parked registers that the instruction reads. */
void emit_fetch(struct emitter *emitter, const struct instruction *instruction);

/* Puts the address of one of the instruction's accesses in r11. It borrows that and rcx. */
void emit_address(struct emitter *emitter, const struct instruction *instruction,
                  const struct memory_access *access);

/* `block` is the target's if that is in the region, or else NULL. */
void emit_branch(struct emitter *emitter, int condition, tracee_address target,
                 const struct block *block);
void emit_instruction(struct emitter *emitter, const struct instruction *instruction);

/* Does all of a call, a return or an indirect jump but for going on. Returns true if that needs a
 * dispatch: the pc is then in r11, and rcx is parked. */
bool emit_departure(struct emitter *emitter, const struct instruction *instruction);

/* `request` has the bytes from runtime_data's `instruction` on, but for the length. rcx and r11
 * must be saved, and r10 in place. */
void put_request(struct code hot, const struct instruction *instruction, uint32_t request);

/* count.c */

/* Emits the instructions of emitter->block, the last by `emit_last`. If it has a tick and there is
 * no credit, it charges for up to `ticks`. Whatever emits a tick must take it off the credit. */
void emit_counted(struct emitter *emitter, unsigned ticks, instruction_hook *emit_last);

/* Gives the credit back to its budget. That may park r11. */
void put_refund(struct code code, struct parking *parking, struct credit credit);

/* guard.c */

/* Compares memory with constants. Between guard_begin and guard_restore, rax has the flags. */
struct guard {
    struct code code;
    VEC(uint32_t) mismatches; /* The sites of the jumps that a difference takes. */
};

/* It also saves the registers in `saved`, so that their spill words can be compared. */
struct guard guard_begin(struct emitter *emitter, unsigned saved);
void guard_compare(struct guard *guard, tracee_address address, const uint8_t *bytes, size_t size);
void guard_restore(struct code code);
void guard_land_mismatches(struct guard *guard, struct code code); /* And restores. */

/* Leaves the cache unless the program's memory still has the block, or makes room for that. */
void emit_source_check(struct emitter *emitter, const struct block *block);
