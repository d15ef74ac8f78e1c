#include "translate/breakpoints.h"

#include <string.h>

#include "runtime/runtime.h"
#include "translate/emitter.h"
#include "translate/watch.h"

struct site {
    uint32_t offset;
    uint8_t hidden; /* The byte that an int3 has replaced. */
};

/* Where the `pcs` were last found in a unit, so that only new spots need be searched. */
struct sites {
    VEC(tracee_address) pcs;
    VEC(struct site) found;
    size_t spots_searched;
    bool are_planted;
};

static void release_sites(void *state) {
    struct sites *sites = state;
    vec_free(&sites->pcs);
    vec_free(&sites->found);
}

static const struct attachment_kind sites_kind = {sizeof(struct sites), release_sites};

/* Gives a breakpoint on the instruction a byte to replace, which no other path comes through. */
static void mark_start(struct emitter *emitter, const struct instruction *instruction) {
    emit_spot(emitter, instruction->pc)->starts_instruction = true;
    if (instruction->kind == INSTRUCTION_NOP || instruction->kind == INSTRUCTION_JUMP)
        PUT(emitter->hot, 0x90);
}

enum { PRECISE_NEEDS = NEEDS_EVERY_JUMP | NEEDS_SINGLE_RUNS };

static const struct instrument precise[] = {
    [PRECISE] = {.needs = PRECISE_NEEDS, .instruction = mark_start},
    [PRECISE_WITH_WRITES] = {.needs = PRECISE_NEEDS,
                             .instruction = mark_start,
                             .access = watch_emit_for_writes},
    [PRECISE_WITH_ACCESSES] = {.needs = PRECISE_NEEDS,
                               .instruction = mark_start,
                               .access = watch_emit_for_all},
};

void breakpoints_make_precise(struct unit *unit, enum precision precision) {
    if (unit->instrument && unit->instrument >= &precise[precision])
        return;
    unit_clear(unit);
    unit->instrument = &precise[precision];
}

void breakpoints_relax(struct unit *unit, enum precision precision) {
    if (!unit->instrument || unit->instrument <= &precise[precision])
        return;
    unit->instrument = NULL;
    breakpoints_make_precise(unit, precision);
}

void breakpoints_plant(struct unit *unit, const tracee_address *pcs, size_t count) {
    if (!unit->instrument || count == 0)
        return;
    struct sites *sites = unit_attachment(unit, &sites_kind);
    if (sites->pcs.count != count || memcmp(sites->pcs.items, pcs, count * sizeof *pcs) != 0) {
        sites->pcs.count = sites->found.count = sites->spots_searched = 0;
        memcpy(vec_extend(&sites->pcs, count), pcs, count * sizeof *pcs);
    }
    for (; sites->spots_searched < unit->spots.count; sites->spots_searched++) {
        const struct unit_spot *spot = &unit->spots.items[sites->spots_searched];
        for (size_t i = 0; spot->starts_instruction && i < count; i++) {
            if (spot->pc == pcs[i]) {
                vec_push(&sites->found, (struct site){.offset = spot->offset});
                break;
            }
        }
    }
    vec_each (site, &sites->found) {
        site->hidden = unit->memory[site->offset];
        unit->memory[site->offset] = OPCODE_INT3;
    }
    sites->are_planted = true;
}

void breakpoints_lift(struct unit *unit) {
    struct sites *sites = unit_attachment(unit, &sites_kind);
    if (sites->are_planted)
        vec_each (site, &sites->found)
            unit->memory[site->offset] = site->hidden;
    sites->are_planted = false;
}

static bool emit_probe(const struct instrument *self, struct emitter *emitter) {
    const struct probe *probe = (const struct probe *)self;
    if (emitter->block->instructions->pc != self->leader)
        return true;
    uint32_t place = *emitter->hot.end;
    struct guard guard = guard_begin(emitter, (1 << GENERAL_REGISTERS) - 1);
    PUT(emitter->hot, 0x48, 0xff); /* decq */
    put_low_operand(emitter->hot, 1, RUNTIME_ARRIVALS_LEFT, 0);
    uint32_t counted_out = put_jump(emitter->hot, CONDITION_NOT_EQUAL ^ 1);
    for (size_t i = 0; i < probe->condition_count; i++) {
        const struct probe_condition *condition = &probe->conditions[i];
        guard_compare(&guard, condition->address, (const uint8_t *)&condition->value,
                      condition->size);
    }
    unit_patch(emitter->unit, counted_out, *emitter->hot.end);
    guard_restore(emitter->hot);
    put_exit(emitter->hot, emitter->parking, EXIT_INSTRUMENT, place);
    guard_land_mismatches(&guard, emitter->hot);
    return true;
}

struct probe probe_at(tracee_address pc, const struct probe_condition *conditions, size_t count) {
    enum { PROBE_ROOM = 256, CONDITION_ROOM = 128 };
    struct instrument instrument = {.needs = NEEDS_EVERY_JUMP,
                                    .room = PROBE_ROOM + count * CONDITION_ROOM,
                                    .leader = pc,
                                    .begin_block = emit_probe};
    return (struct probe){instrument, conditions, count};
}
