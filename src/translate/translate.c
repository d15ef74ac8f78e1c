/* Lays a region's blocks out in the program's own order, so that its fall-throughs stay, and links
 * them to each other and to the rest of the unit. */
#include "translate/translate.h"

#include "base/debug.h"
#include "base/tally.h"
#include "runtime/runtime.h"
#include "translate/heat.h"
#include "translate/marks.h"
#include "translate/spin.h"

enum { INSTRUCTION_ROOM = 448 }; /* A generous bound on what an instruction can become. */

struct emitter emitter_for(struct unit *unit, const struct source *source) {
    struct emitter emitter = {
        .unit = unit,
        .source = source,
        .instruments = source->instruments,
        .hot = {unit, &unit->header->hot_end},
        .cold = {unit, &unit->header->cold_end},
    };
    instruments_add(&emitter.instruments, unit->instrument);
    return emitter;
}

bool emitter_has_room(const struct emitter *emitter) {
    size_t room = (size_t)REGION_MAX_INSTRUCTIONS * INSTRUCTION_ROOM;
    vec_each (instrument, &emitter->instruments)
        room += (*instrument)->room;
    return unit_has_room(emitter->unit, room, REGION_MAX_INSTRUCTIONS + 1);
}

/* Clears the unit if a region might not fit. */
static struct emitter emitter_with_room(struct unit *unit, const struct source *source) {
    struct emitter emitter = emitter_for(unit, source);
    if (!emitter_has_room(&emitter))
        unit_clear(unit);
    return emitter;
}

void emit_pad(struct emitter *emitter, tracee_address pc) {
    struct unit_entry entry = {.pc = pc, .pad = put_landing_pad(emitter->hot, pc)};
    entry.body = *emitter->hot.end;
    unit_set_entry(emitter->unit, entry);
    emitter->parking = parking_only(PARKABLE);
}

static bool has_pad(const struct unit *unit, tracee_address pc) {
    const struct unit_entry *entry = unit_find_entry(unit, pc);
    return entry && entry->pad;
}

/* Goes from `pc` to `target`, which is `block` if it is in the region. `next` will follow. */
static void emit_way(struct emitter *emitter, tracee_address pc, tracee_address target,
                     const struct block *block, const struct block *next) {
    bool falls = block && block == next;
    if (falls && parking_suits(emitter->parking, block->parked))
        return;
    emit_spot_at(emitter, pc);
    if (falls)
        parking_prepare(&emitter->parking, emitter->hot, block->parked);
    else
        emit_branch(emitter, CONDITION_ALWAYS, target, block);
}

static void emit_ending(struct emitter *emitter, const struct block *block,
                        const struct block *next) {
    const struct instruction *last = block_last(block);
    tracee_address end = instruction_end(last);
    if (last->kind == INSTRUCTION_JUMP) {
        emit_way(emitter, last->pc, last->target, block->ways[WAY_TAKEN], next);
    } else if (instruction_falls_through(last)) {
        emit_way(emitter, end, end, block->ways[WAY_ONWARD], next);
    } else if (instruction_is_call(last) && source_contains(emitter->source, end) &&
               !has_pad(emitter->unit, end)) {
        emit_pad(emitter, end);
        emit_way(emitter, end, end, block->ways[WAY_ONWARD], next);
    }
}

/* Returns false if it relies on the block before it, so that nothing else may lead here. */
static bool emit_marks(struct emitter *emitter, struct block *block) {
    cpu_features features = marks_of(block);
    block->past_marks = block->offset;
    if (!features)
        return true;
    if (!block->is_join && marks_carry_over(block - 1, block))
        return false;
    emit_spot_at(emitter, block->instructions->pc);
    marks_put(emitter->hot, features);
    block->past_marks = emit_spot(emitter, block->instructions->pc)->offset;
    return true;
}

/* A loop of one short block took 1.5 times as long when it lay across two cache lines. */
static void align_loop(struct emitter *emitter, const struct block *block) {
    enum { LINE = 64, COUNTING_BYTES = 13 };
    tracee_address pc = block->instructions->pc;
    size_t size = instruction_end(block_last(block)) - pc + COUNTING_BYTES;
    size_t gap = -*emitter->hot.end % LINE;
    if (block->ways[WAY_TAKEN] != block || gap == 0 || gap >= size || size > LINE)
        return;
    emit_spot(emitter, pc);
    put_padding(emitter->hot, gap);
}

static void emit_block(struct emitter *emitter, struct block *block, const struct block *next) {
    emitter->block = block;
    emitter->parking = parking_only(block->parked);
    align_loop(emitter, block);
    block->offset = *emitter->hot.end;
    emit_spot(emitter, block->instructions->pc)->starts_block = true;
    size_t first_spot = emitter->unit->spots.count - 1;
    if (block->instructions->can_change)
        emit_source_check(emitter, block);
    if (!emit_marks(emitter, block))
        emitter->unit->spots.items[first_spot].starts_block = false;
    vec_each (instrument, &emitter->instruments)
        if ((*instrument)->begin_block && !(*instrument)->begin_block(*instrument, emitter))
            emitter->unit->spots.items[first_spot].starts_block = false;
    if (block->instructions->spins)
        emit_spin(emitter, block->instructions);
    heat_begin_block(emitter, (struct heat){0});
    emit_counted(emitter, 1, emit_instruction);
    EMIT_HOOKS(emitter, end_block, next);
    emit_ending(emitter, block, next);
}

/* Makes the branch arrive with `parked` saved and the rest in place, by a detour if need be. */
static void link_to(struct emitter *emitter, struct unit_link link, uint32_t offset,
                    unsigned parked) {
    struct parking parking = link.parking;
    if (!parking_suits(parking, parked)) {
        unit_patch(emitter->unit, link.site, *emitter->cold.end);
        parking_prepare(&parking, emitter->cold, parked);
        link.site = put_jump(emitter->cold, CONDITION_ALWAYS);
    }
    unit_patch(emitter->unit, link.site, offset);
}

static void link_outward(struct emitter *emitter, struct unit_link link) {
    struct unit *unit = emitter->unit;
    const struct unit_spot *known = unit_find_block(unit, link.target);
    uint32_t start = *emitter->cold.end;
    if (!source_contains(emitter->source, link.target)) {
        /* What is there differs from process to process, so it is looked up each time. */
        struct parking parking = link.parking;
        parking_park(&parking, emitter->cold, PARKABLE);
        put_dispatch_to(emitter->cold, link.target);
        unit_patch(unit, link.site, start);
    } else if (known) {
        link_to(emitter, link, known->offset, spot_parked(known));
    } else {
        put_bytes(emitter->cold, &link, sizeof link);
        unit_patch(unit, link.site, put_exit(emitter->cold, link.parking, EXIT_LINK, start));
    }
}

void emit_links(struct emitter *emitter) {
    vec_each (branch, &emitter->branches) {
        const struct block *to = branch->block;
        if (to)
            link_to(emitter, branch->link,
                    marks_carry_over(branch->from, to) ? to->past_marks : to->offset, to->parked);
        else
            link_outward(emitter, branch->link);
    }
    vec_free(&emitter->branches);
}

/* With `after_pad`, a landing pad falls into it. Returns the offset of its first block. */
static uint32_t emit_region(struct emitter *emitter, tracee_address pc, bool after_pad) {
    ASSERT(source_contains(emitter->source, pc));
    struct region region;
    region_find(&region, emitter->unit, emitter->source, pc);
    struct block *first = region.blocks.items, *end = first + region.blocks.count;
    parking_plan(&region);
    if (after_pad) {
        emit_spot(emitter, pc); /* In an empty unit there is none to continue. */
        emit_way(emitter, pc, pc, first, first);
    }
    for (struct block *block = first; block < end; block++)
        emit_block(emitter, block, block + 1 < end ? block + 1 : NULL);
    tallies[TALLY_BLOCKS_TRANSLATED] += region.blocks.count;
    emit_links(emitter);
    ASSERT(unit_has_room(emitter->unit, 0, 0));
    DEBUG_LOG("%zu blocks from %#lx are at %#lx", region.blocks.count, pc,
              unit_address(emitter->unit, first->offset).value);
    uint32_t start = first->offset;
    region_free(&region);
    return start;
}

uint32_t translate_entry(struct unit *unit, const struct source *source, tracee_address pc,
                         bool indirect) {
    const struct unit_entry *entry = unit_find_entry(unit, pc);
    if (entry && (entry->pad || !indirect))
        return entry->body;
    struct emitter emitter = emitter_with_room(unit, source);
    const struct unit_spot *known = unit_find_block(unit, pc);
    uint32_t body = known ? known->offset : 0;
    if (indirect)
        emit_pad(&emitter, pc);
    if (!body) {
        body = emit_region(&emitter, pc, indirect);
    } else if (indirect) {
        emit_spot(&emitter, pc);
        emit_branch(&emitter, CONDITION_ALWAYS, pc, NULL);
        emit_links(&emitter);
    }
    /* A task that resumed here once will again, and an entry spares the index of all blocks. */
    if (!unit_find_entry(unit, pc))
        unit_set_entry(unit, (struct unit_entry){.pc = pc, .body = body});
    return body;
}

uint32_t translate_link(struct unit *unit, const struct source *source, struct unit_link link) {
    unsigned generation = unit->generation;
    struct emitter emitter = emitter_with_room(unit, source);
    if (!unit_find_block(unit, link.target))
        emit_region(&emitter, link.target, false);
    if (unit->generation == generation)
        link_outward(&emitter, link);
    return unit_find_block(unit, link.target)->offset;
}

uint32_t translate_again(struct unit *unit, const struct source *source, tracee_address pc,
                         uint32_t offset) {
    unsigned generation = unit->generation;
    struct parking parking = parking_only(unit_locate(unit, offset).spilled);
    struct emitter emitter = emitter_with_room(unit, source);
    const struct unit_spot *known = unit_find_block(unit, pc);
    uint32_t body = known && source->note_block ? known->offset : emit_region(&emitter, pc, false);
    if (unit->generation == generation && body != offset) {
        struct code old = {unit, &offset};
        link_outward(&emitter, (struct unit_link){pc, put_jump(old, CONDITION_ALWAYS), parking});
    }
    return body;
}
