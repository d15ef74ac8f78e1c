#include "translate/region.h"

#include <sys/param.h>

#include "tracee/layout.h"
#include "translate/patched.h"
#include "translate/spin.h"

enum {
    WINDOW_BYTES = 4096,
    NEARBY_BYTES = 32 << 10, /* A branch that goes further is to cold code or another function. */
};

struct search {
    struct region *region;
    struct unit *unit;
    const struct source *source;
    tracee_address entry, revived_page;
    struct map decoded, leaders; /* Sets of pcs. */
    VEC(tracee_address) pending;
    tracee_address window_start;
    size_t window_size;
    uint8_t window[WINDOW_BYTES];
};

static void decode_at(struct search *search, tracee_address pc, struct instruction *instruction) {
    const struct source *source = search->source;
    if (pc < search->window_start || pc + SPIN_BYTES > search->window_start + search->window_size) {
        size_t size = MIN(source->end + source->overhang - pc, (size_t)WINDOW_BYTES);
        search->window_start = pc;
        search->window_size = source->read(source->context, pc, search->window, size);
    }
    size_t skipped = pc - search->window_start;
    instruction_decode(instruction, pc, search->window + skipped, search->window_size - skipped);
    variance_restrict(instruction, source->variances);
    instruction->spins =
        spin_find(instruction, search->window + skipped, search->window_size - skipped);
}

static void add_leader(struct search *search, tracee_address pc) {
    if (source_contains(search->source, pc) &&
        pc - search->entry + NEARBY_BYTES < 2UL * NEARBY_BYTES)
        vec_push(&search->pending, pc);
    map_put(&search->leaders, pc, true);
}

/* Padding after a call means that it does not return, and that another function follows. */
static bool call_returns(struct search *search, const struct instruction *call) {
    if (!source_contains(search->source, instruction_end(call)))
        return false;
    struct instruction next;
    decode_at(search, instruction_end(call), &next);
    return next.kind != INSTRUCTION_UNUSUAL &&
           !(next.kind == INSTRUCTION_NOP && next.length > 1 && !next.spins);
}

static bool has_near_target(const struct instruction *instruction) {
    return instruction_ticks(instruction) || instruction->kind == INSTRUCTION_JUMP;
}

static void follow(struct search *search, const struct instruction *last) {
    if (has_near_target(last))
        add_leader(search, last->target);
    if (instruction_falls_through(last) ||
        (instruction_is_call(last) && call_returns(search, last)))
        add_leader(search, instruction_end(last));
}

static bool is_translated(struct search *search, tracee_address pc) {
    if (search->source->revive && page_floor(pc) != search->revived_page)
        search->source->revive(search->source->context, search->revived_page = page_floor(pc));
    return unit_find_block(search->unit, pc);
}

static bool needs_decoding(struct search *search, tracee_address pc) {
    return search->region->instructions.count < REGION_MAX_INSTRUCTIONS &&
           source_contains(search->source, pc) && !map_get(&search->decoded, pc) &&
           (pc == search->entry || !is_translated(search, pc));
}

static bool is_checked(const struct source *source, const struct instruction *instruction) {
    tracee_address last = instruction_end(instruction) - (instruction->length > 0);
    return source->can_change &&
           !(source->watch && source->watch(source->context, page_floor(instruction->pc)) &&
             source->watch(source->context, page_floor(last)));
}

static void decode_run(struct search *search, tracee_address pc) {
    const struct source *source = search->source;
    for (bool is_first = true; needs_decoding(search, pc); is_first = false) {
        struct instruction *instruction = vec_extend(&search->region->instructions, 1);
        decode_at(search, pc, instruction);
        map_put(&search->decoded, pc, true);
        bool overhangs = instruction_end(instruction) > source->end;
        instruction->can_change = overhangs || source->can_change;
        instruction->is_checked = overhangs || is_checked(source, instruction);
        if (instruction->is_checked && source->is_restless && !source->instruments.count &&
            !search->unit->instrument)
            patched_classify(source, instruction);
        if (instruction->spins ||
            (!is_first && instruction->is_checked != instruction[-1].is_checked))
            map_put(&search->leaders, pc, true);
        if (instruction_ends_block(instruction)) {
            follow(search, instruction);
            return;
        }
        pc = instruction_end(instruction);
        /* A store may have changed the very next instruction, which must then be checked anew. */
        if (instruction->is_checked && operands_store(instruction, !source->is_stack))
            map_put(&search->leaders, pc, true);
    }
    map_put(&search->leaders, pc, true);
}

static int compare_blocks(const void *left, const void *right, void *entry) {
    uint64_t a = ((const struct block *)left)->instructions->pc - *(uint64_t *)entry;
    uint64_t b = ((const struct block *)right)->instructions->pc - *(uint64_t *)entry;
    return (a > b) - (a < b);
}

/* The jump of a PLT entry at `pc`, or zeros. */
static struct instruction find_linkage(const struct source *source, tracee_address pc) {
    struct instruction jump = {0};
    uint8_t bytes[2 * INSTRUCTION_MAX_LENGTH];
    if (source->can_change || !source_contains(source, pc) ||
        !source_contains(source, pc + sizeof bytes))
        return jump;
    size_t size = source->read(source->context, pc, bytes, sizeof bytes);
    instruction_decode(&jump, pc, bytes, size);
    if (jump.kind == INSTRUCTION_NOP) /* endbr64 */
        instruction_decode(&jump, pc + jump.length, bytes + jump.length, size - jump.length);
    return jump.kind == INSTRUCTION_INDIRECT_JUMP && jump.rip_relative ? jump
                                                                       : (struct instruction){0};
}

static void connect_blocks(struct region *region, const struct source *source) {
    struct map starts = {0};
    vec_each (block, &region->blocks)
        map_put_pointer(&starts, block->instructions->pc, block);
    vec_each (block, &region->blocks) {
        const struct instruction *last = block_last(block);
        if (last->kind == INSTRUCTION_CALL && !(source->instruments.needs & NEEDS_EVERY_JUMP))
            block->linkage = find_linkage(source, last->target);
        if (has_near_target(last))
            block->ways[WAY_TAKEN] = map_get_pointer(&starts, last->target);
        if (instruction_falls_through(last) || instruction_is_call(last))
            block->ways[WAY_ONWARD] = map_get_pointer(&starts, instruction_end(last));
        /* Where instructions overlap, the way onward is a jump too. */
        for (int way = 0; way < BLOCK_WAYS; way++)
            if (block->ways[way] && (way != WAY_ONWARD || block->ways[way] != block + 1))
                block->ways[way]->is_join = true;
    }
    region->blocks.items->is_join = true;
    map_free(&starts);
}

void region_find(struct region *region, struct unit *unit, const struct source *source,
                 tracee_address pc) {
    struct search search = {.region = region, .unit = unit, .source = source, .entry = pc};
    *region = (struct region){0};
    add_leader(&search, pc);
    vec_each (instrument, &source->instruments)
        if ((*instrument)->leader)
            map_put(&search.leaders, (*instrument)->leader, true);
    while (search.pending.count > 0)
        decode_run(&search, search.pending.items[--search.pending.count]);

    vec_each (instruction, &region->instructions) {
        if (map_get(&search.leaders, instruction->pc))
            vec_push(&region->blocks, (struct block){.instructions = instruction});
        region->blocks.items[region->blocks.count - 1].count++;
    }
    qsort_r(region->blocks.items, region->blocks.count, sizeof(struct block), compare_blocks, &pc);
    connect_blocks(region, source);
    map_free(&search.decoded);
    map_free(&search.leaders);
    vec_free(&search.pending);
}

void region_free(struct region *region) {
    vec_free(&region->instructions);
    vec_free(&region->blocks);
}
