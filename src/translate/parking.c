#include "translate/parking.h"

#include "base/alloc.h"
#include "runtime/runtime.h"

void parking_save(struct parking *parking, struct code code, unsigned registers) {
    put_spills(code, registers & ~parking->saved);
    parking->saved |= registers & PARKABLE;
}

void parking_park(struct parking *parking, struct code code, unsigned registers) {
    parking_save(parking, code, registers);
    if (registers & ~parking->parked & BUDGET_REGISTER)
        put_load(code, R10, RUNTIME_BUDGET(0));
    parking->parked |= registers & PARKABLE;
}

void parking_fetch(struct parking *parking, struct code code, unsigned registers) {
    if (registers & parking->parked & BUDGET_REGISTER)
        put_store(code, R10, RUNTIME_BUDGET(0));
    put_reloads(code, registers & parking->parked);
    parking->parked &= ~registers;
}

void parking_prepare(struct parking *parking, struct code code, unsigned parked) {
    parking_save(parking, code, parked);
    parking_park(parking, code, parked & BUDGET_REGISTER);
    parking_fetch(parking, code, PARKABLE & ~parked);
}

/* Sets of parkable registers. */
struct summary {
    unsigned wanted, written; /* Wanted in place at the block's start. */
    bool leaves;              /* By a call or a dispatch, which parks everything. */
};

static struct summary summarise(const struct block *block) {
    struct summary summary = {0};
    for (size_t i = 0; i < block->count; i++) {
        summary.wanted |= block->instructions[i].reads & PARKABLE & ~summary.written;
        summary.written |= block->instructions[i].writes & PARKABLE;
    }
    enum instruction_kind kind = block_last(block)->kind;
    summary.leaves = kind >= INSTRUCTION_CALL && kind <= INSTRUCTION_RETURN;
    return summary;
}

static void want_what_is_read_later(const struct region *region, struct summary *summaries) {
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t i = region->blocks.count; i-- > 0;) {
            const struct block *block = &region->blocks.items[i];
            unsigned later = 0;
            for (int way = 0; way < BLOCK_WAYS && !summaries[i].leaves; way++)
                if (block->ways[way])
                    later |= summaries[block->ways[way] - region->blocks.items].wanted;
            later &= ~summaries[i].written;
            changed |= (later & ~summaries[i].wanted) != 0;
            summaries[i].wanted |= later;
        }
    }
}

/* A loop with no call keeps what it writes in place, or it would save that on every pass. */
static void want_what_loops_write(const struct region *region, struct summary *summaries) {
    for (size_t last = 0; last < region->blocks.count; last++) {
        const struct block *head = region->blocks.items[last].ways[WAY_TAKEN];
        size_t first = head ? (size_t)(head - region->blocks.items) : SIZE_MAX, i = first;
        unsigned written = 0;
        for (; i <= last && !summaries[i].leaves; i++)
            written |= summaries[i].written;
        for (bool has_call = i <= last; !has_call && first <= last; first++)
            summaries[first].wanted |= written;
    }
}

void parking_plan(struct region *region) {
    struct block *blocks = region->blocks.items;
    AUTO_FREE struct summary *summaries = alloc_zeroed(region->blocks.count * sizeof *summaries);
    for (size_t i = 0; i < region->blocks.count; i++)
        summaries[i] = summarise(&blocks[i]);
    want_what_is_read_later(region, summaries);
    want_what_loops_write(region, summaries);

    for (size_t i = 0; i < region->blocks.count; i++)
        blocks[i].parked = BUDGET_REGISTER & ~summaries[i].wanted;
    /* Each of rcx and r11 is parked as late as can be: where some way in has it so. */
    blocks->parked = PARKABLE & ~summaries->wanted;
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t i = 0; i < region->blocks.count; i++) {
            unsigned at_end =
                summaries[i].leaves ? PARKABLE : blocks[i].parked & ~summaries[i].written;
            if (blocks[i].ways[WAY_TAKEN]) /* What that needs is saved ahead of the branch. */
                at_end |= blocks[i].ways[WAY_TAKEN]->parked;
            for (int way = 0; way < BLOCK_WAYS; way++) {
                struct block *next = blocks[i].ways[way];
                unsigned added = next ? at_end & ~summaries[next - blocks].wanted : 0;
                if (added && (added & ~next->parked)) {
                    next->parked |= added;
                    changed = true;
                }
            }
        }
    }
}
