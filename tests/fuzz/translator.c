/* Takes any bytes for a program's code. They must decode, fall into blocks and translate, and the
 * result must be whole instructions that stay inside the unit and map back to the program. */
// options: -runs=10000 -max_len=512
#include <string.h>

#include "base/alloc.h"
#include "fuzz.h"
#include "tracee/layout.h"
#include "translate/arrange.h"
#include "translate/operands.h"
#include "translate/points.h"
#include "translate/trail.h"
#include "translate/translate.h"

enum { UNIT_BYTES = 4 << 20, MOST_CODE_BYTES = 2048 };

/* An input starts with this, and the rest is the code. */
struct choices {
    uint8_t place : 2, can_change : 1, is_stack : 1, indirect : 1;
    uint8_t leaves_trail : 1, points : 2;
    uint8_t variances, entries[2];
};

/* In and out of the unit's reach, across 2 GiB, and at the top of user space. */
static const uint64_t places[] = {ZONE_START + UNIT_ROOM, 0x400000, 0x7fffff80, 0x7fffffffe000};

struct program {
    const uint8_t *code;
    struct source source;
};

static size_t read_code(void *context, uint64_t address, void *bytes, size_t size) {
    const struct program *program = context;
    REQUIRE(address >= program->source.start && address <= program->source.end);
    if (size > program->source.end - address)
        size = program->source.end - address;
    memcpy(bytes, program->code + (address - program->source.start), size);
    return size;
}

static void check_decoding(const uint8_t *code, size_t size, uint64_t pc) {
    struct instruction instruction, alone;
    instruction_decode(&instruction, pc, code, size);
    REQUIRE(instruction.length <= size && instruction.kind < INSTRUCTION_KINDS);
    if (instruction.length == 0) {
        REQUIRE(instruction.kind == INSTRUCTION_UNUSUAL);
        return;
    }
    REQUIRE(instruction.modrm < instruction.length);
    REQUIRE(!instruction.rip_relative || instruction.modrm + sizeof(uint32_t) < instruction.length);
    instruction_decode(&alone, pc, instruction.bytes, instruction.length);
    REQUIRE(alone.length == instruction.length && alone.kind == instruction.kind &&
            alone.target == instruction.target);
    uint64_t address;
    size_t written = operands_written(&instruction, &(struct tracefmt_registers){0}, &address);
    REQUIRE(!written || operands_store(&instruction, false));
}

static void check_region(struct unit *unit, const struct source *source, uint64_t pc) {
    struct region region;
    region_find(&region, unit, source, pc);
    REQUIRE(region.blocks.count > 0 && region.blocks.items->instructions->pc == pc);
    size_t total = 0;
    vec_each (block, &region.blocks) {
        const struct instruction *last = block->instructions + block->count - 1;
        for (const struct instruction *at = block->instructions; at < last; at++)
            REQUIRE(!instruction_ends_block(at) && instruction_end(at) == at[1].pc);
        REQUIRE(source_contains(source, last->pc) && instruction_end(last) <= source->end);
        total += block->count;
    }
    REQUIRE(total == region.instructions.count);
    region_free(&region);
}

/* A system call or an intercepted instruction left in the cache would run unrecorded. */
static void check_translation(const struct unit *unit) {
    struct instruction made;
    for (uint32_t at = UNIT_FIRST_CODE; at < unit->header->hot_end; at += made.length) {
        instruction_decode(&made, unit->base.value + at, unit->memory + at,
                           unit->header->hot_end - at);
        REQUIRE(made.length > 0 && !instruction_calls_kernel(&made) &&
                made.kind != INSTRUCTION_INTERCEPTED);
        if (instruction_ticks(&made) || made.kind == INSTRUCTION_JUMP)
            REQUIRE(made.target - unit->base.value < unit->size);
    }
}

/* The counters are the tracee's to write, so they may have anything. */
static void check_arranging(struct unit *unit, const struct program *program, unsigned options) {
    size_t size = program->source.end - program->source.start;
    for (size_t i = 0; i < unit->counters_used; i++)
        unit->counters[i] = program->code[i % size];
    arrange_unit(unit, &program->source, options);
    check_translation(unit);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static struct unit *unit;
    struct choices choices;
    if (size <= sizeof choices || size > MOST_CODE_BYTES)
        return 0;
    memcpy(&choices, data, sizeof choices);
    size -= sizeof choices;
    uint64_t start = places[choices.place];
    struct program program = {
        data + sizeof choices,
        {.start = start,
         .end = start + size,
         .can_change = choices.can_change,
         .is_stack = choices.is_stack,
         .variances = choices.variances,
         .read = read_code,
         .context = &program},
    };
    const struct instrument *points[] = {NULL, switch_points.for_file("libc.so.6"), &switch_points};
    instruments_add(&program.source.instruments, points[choices.points % ARRAY_LENGTH(points)]);
    instruments_add(&program.source.instruments, choices.leaves_trail ? &trail_instrument : NULL);
    REQUIRE(unit || unit_create((struct cache_address){ZONE_START}, UNIT_BYTES, &unit) == 0);
    static uint8_t counters[UNIT_BYTES];
    unit->counters = counters;
    unit->keeps_heat = unit->counts = !program.source.instruments.count && !choices.can_change;
    unit_clear(unit);
    for (size_t i = 0; i < ARRAY_LENGTH(choices.entries); i++) {
        size_t skipped = choices.entries[i] % size;
        uint64_t pc = start + skipped;
        check_decoding(program.code + skipped, size - skipped, pc);
        check_region(unit, &program.source, pc);
        uint32_t offset = translate_entry(unit, &program.source, pc, choices.indirect);
        REQUIRE(offset >= UNIT_FIRST_CODE && offset <= unit->header->hot_end);
        REQUIRE(unit_locate(unit, offset).pc != 0);
    }
    check_translation(unit);
    if (unit->keeps_heat)
        check_arranging(unit, &program, choices.entries[1] % (2 * ARRANGE_PAIRED));
    return 0;
}
