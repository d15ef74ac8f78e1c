/* Emits the notes of trail.h. */
#include "translate/trail.h"

#include <string.h>

#include "translate/emitter.h"

enum stretch_exit stretch_exit_of(const struct instruction *instruction) {
    static const uint8_t exits[INSTRUCTION_KINDS] = {
        [INSTRUCTION_BRANCH] = STRETCH_TAKES_BRANCH,
        [INSTRUCTION_COUNT_BRANCH] = STRETCH_TAKES_BRANCH,
        [INSTRUCTION_JUMP] = STRETCH_JUMPS,
        [INSTRUCTION_CALL] = STRETCH_CALLS,
        [INSTRUCTION_INDIRECT_CALL] = STRETCH_CALLS_INDIRECTLY,
        [INSTRUCTION_INDIRECT_JUMP] = STRETCH_JUMPS_INDIRECTLY,
        [INSTRUCTION_RETURN] = STRETCH_RETURNS,
    };
    return exits[instruction->kind];
}

/* The reader's CPU has the trail in its cache, and a store would wait to take each line back. */
enum { CLAIM_AHEAD = 1024 };

/* r10 must be parked, and for the stack in a block rcx too. */
static void put_note(struct code code, uint32_t id, bool with_stack, bool may_loop) {
    PUT(code, 0x41, 0xc7, 0x02); /* movl $id, (%r10) */
    put_32(code, id);
    tracee_address block = layout_block_of(code.unit->base);
    if (with_stack && block) {
        put_constant(code, RCX, TRAIL_STACKS - 2L * TRAIL_IDS - block);
        PUT(code, 0x4a, 0x89, 0x24, 0x51); /* mov %rsp, (%rcx,%r10,2) */
    } else if (with_stack) {
        PUT(code, 0x4b, 0x89, 0xa4, 0x12); /* mov %rsp, distance(%r10,%r10) */
        put_32(code, TRAIL_STACKS - 2L * TRAIL_IDS);
        PUT(code, 0x43, 0x0f, 0x0d, 0x8c, 0x12); /* prefetchw distance(%r10,%r10) */
        put_32(code, TRAIL_STACKS - 2L * TRAIL_IDS + 2L * CLAIM_AHEAD);
    }
    if (with_stack || may_loop) {
        PUT(code, 0x41, 0x0f, 0x0d, 0x8a); /* prefetchw ahead(%r10) */
        put_32(code, CLAIM_AHEAD);
    }
    PUT(code, 0x4d, OPCODE_LEA, 0x52, sizeof id); /* lea 4(%r10), %r10 */
}

/* A block that can change may be replaced on its own, so it is a run of its own. */
static bool continues_run(const struct block *block) {
    return !block->is_join && !block->instructions->can_change &&
           !instruction_transfers(block_last(block - 1)) &&
           instruction_end(block_last(block - 1)) == block->instructions->pc;
}

static const struct block *start_of_run(const struct emitter *emitter) {
    const struct block *block = emitter->block;
    while (continues_run(block))
        block--;
    return block;
}

/* Notes the stretch from the start of the run to the end of the current block. */
static void emit_note(struct emitter *emitter, enum stretch_exit exit, tracee_address target) {
    struct unit *unit = emitter->unit;
    const struct block *first = start_of_run(emitter);
    tracee_address pc = first->instructions->pc;
    uint32_t id = trail_tag_of(unit->base) << TRAIL_INDEX_BITS | trail_stretches(unit).count;
    parking_park(&emitter->parking, emitter->hot, BUDGET_REGISTER);
    if (stretch_exit_has_stack(exit) && layout_block_of(unit->base))
        parking_park(&emitter->parking, emitter->hot, 1 << RCX);
    put_note(emitter->hot, id, stretch_exit_has_stack(exit), target && target <= pc);
    struct unit_stretch *stretch = (void *)vec_extend(&unit->annex, sizeof *stretch);
    memset(stretch, 0, sizeof *stretch);
    stretch->pc = pc;
    stretch->target = target;
    stretch->start = first->offset;
    stretch->noted = *emitter->hot.end;
    stretch->exit = exit;
    for (const struct block *block = first; block <= emitter->block; block++)
        stretch->count += block->count;
}

static bool starts_run(const struct instrument *self, struct emitter *emitter) {
    (void)self;
    return !continues_run(emitter->block);
}

static void note_transfer(struct emitter *emitter, const struct instruction *instruction) {
    emit_spot_at(emitter, instruction->pc);
    emit_note(emitter, stretch_exit_of(instruction), instruction->target);
    emit_spot(emitter, instruction->pc);
}

static void note_taken(struct emitter *emitter, const struct instruction *branch) {
    emit_note(emitter, STRETCH_TAKES_BRANCH, branch->target);
}

static void close_run(struct emitter *emitter, const struct block *next) {
    if (next && continues_run(next))
        return;
    const struct instruction *last = block_last(emitter->block);
    if (!instruction_transfers(last)) {
        emit_spot_at(emitter, instruction_end(last));
        emit_note(emitter, STRETCH_FALLS_THROUGH, 0);
    }
    const struct block *first = start_of_run(emitter);
    struct unit_stretches stretches = trail_stretches(emitter->unit);
    for (size_t i = stretches.count; i-- > 0 && stretches.items[i].start == first->offset;) {
        stretches.items[i].shapes = *emitter->cold.end;
        stretches.items[i].end = *emitter->hot.end;
    }
    for (const struct block *block = first; block <= emitter->block; block++)
        for (size_t i = 0; i < block->count; i++)
            PUT(emitter->cold, shape_of(&block->instructions[i]));
}

const struct instrument trail_instrument = {
    .name = "trail",
    .needs = NEEDS_EVERY_JUMP | NEEDS_CURSOR | NEEDS_ONE_TRANSLATION,
    .begin_block = starts_run,
    .transfer = note_transfer,
    .taken = note_taken,
    .end_block = close_run,
};
