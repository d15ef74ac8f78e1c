#include "translate/heat.h"

#include <string.h>
#include <sys/param.h>

enum { OPCODE_STORE = 0x89, WORD = sizeof(uint32_t) };

static void append(struct unit *unit, const void *bytes, size_t size) {
    if (size > 0)
        memcpy(vec_extend(&unit->annex, size), bytes, size);
}

static uint32_t take_counters(struct unit *unit, uint32_t bytes) {
    if (!unit->counts || unit->counters_used + bytes > unit_counter_bytes(unit))
        return 0;
    unit->counters_used += bytes;
    return unit_counters_start(unit) + unit->counters_used - bytes;
}

void heat_begin_block(struct emitter *emitter, struct heat earlier) {
    struct unit *unit = emitter->unit;
    const struct block *block = emitter->block;
    const struct instruction *last = block_last(block);
    emitter->counters = 0;
    if (!heat_is_kept(unit))
        return;
    struct heat_record record = {
        .pc = block->instructions->pc,
        .heat = earlier,
        .size = instruction_end(last) - block->instructions->pc,
        .linkage_size = block->linkage.length,
        .linkage_skip = block->linkage.length ? block->linkage.pc - last->target : 0,
        .spins = block->instructions->spins,
        .dispatches = block_dispatches(block),
    };
    emitter->counters = record.counters =
        take_counters(unit, record.dispatches ? sizeof earlier : WORD);
    if (!record.counters && !earlier.count)
        record.heat.count = 1; /* For all that will be known, it runs. */
    append(unit, &record, sizeof record);
    for (const struct instruction *next = block->instructions; next <= last; next++)
        append(unit, next->bytes, next->length);
    append(unit, block->linkage.bytes, block->linkage.length);
}

/* An instruction with 32 bits of register `field`, and a counter. */
static void put_counter(struct emitter *emitter, uint8_t opcode, unsigned field, size_t member) {
    if (field >= R8)
        PUT(emitter->hot, 0x44);
    PUT(emitter->hot, opcode, (field & 7) << 3 | 5, 0, 0, 0, 0);
    unit_patch(emitter->unit, *emitter->hot.end - WORD, emitter->counters + member);
}

static void put_increment(struct emitter *emitter, enum general_register scratch, size_t member) {
    put_counter(emitter, OPCODE_LOAD, scratch, member);
    put_addition(emitter->hot, scratch, 1);
    put_counter(emitter, OPCODE_STORE, scratch, member);
}

void heat_count(struct emitter *emitter) {
    if (emitter->counters)
        put_counter(emitter, 0xff, 0, offsetof(struct heat, count)); /* incl */
}

void heat_count_keeping_flags(struct emitter *emitter) {
    if (!emitter->counters)
        return;
    enum general_register scratch = parking_scratch(emitter->parking);
    emit_borrow(emitter, emitter->block->instructions->pc, 1 << scratch);
    put_increment(emitter, scratch, offsetof(struct heat, count));
}

void heat_note_target(struct emitter *emitter) {
    struct code hot = emitter->hot;
    if (!emitter->counters)
        return;
    put_counter(emitter, OPCODE_LOAD, RCX, offsetof(struct heat, target));
    PUT(hot, 0xf7, 0xd1);                      /* not %ecx */
    PUT(hot, 0x42, OPCODE_LEA, 0x4c, 0x19, 1); /* lea 1(%rcx,%r11), %ecx */
    PUT(hot, 0xe3, 0);                         /* jrcxz past the rest */
    uint32_t changed = *hot.end;
    put_counter(emitter, OPCODE_STORE, R11, offsetof(struct heat, target));
    put_increment(emitter, RCX, offsetof(struct heat, changes));
    emitter->unit->memory[changed - 1] = *hot.end - changed;
}

struct heat heat_of(const struct unit *unit, const struct heat_record *record) {
    struct heat counted = {0};
    uint32_t offset = record->counters - unit_counters_start(unit);
    size_t bytes = record->dispatches ? sizeof counted : WORD;
    if (record->counters && offset + bytes <= unit->counters_used)
        memcpy(&counted, unit->counters + offset, bytes);
    return heat_sum(record->heat, counted);
}

static uint32_t saturated(uint64_t sum) {
    return MIN(sum, UINT32_MAX);
}

struct heat heat_sum(struct heat one, struct heat other) {
    struct heat more = one.count < other.count ? other : one;
    struct heat less = one.count < other.count ? one : other;
    uint32_t changes = less.target == more.target ? less.changes : less.count;
    return (struct heat){saturated((uint64_t)more.count + less.count), more.target,
                         saturated((uint64_t)more.changes + changes)};
}
