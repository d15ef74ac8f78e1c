/* Code that compares memory with constants, leaving the program's state as it was. */
#include <string.h>

#include "runtime/runtime.h"
#include "translate/emitter.h"

enum { BORROWED = 1 << RAX | 1 << R11 };

struct guard guard_begin(struct emitter *emitter, unsigned saved) {
    emit_borrow(emitter, emitter->block->instructions->pc, BORROWED);
    parking_save(&emitter->parking, emitter->hot, saved & ~BORROWED);
    put_flags_to_ax(emitter->hot);
    return (struct guard){.code = emitter->hot};
}

void guard_compare(struct guard *guard, tracee_address address, const uint8_t *bytes, size_t size) {
    put_constant(guard->code, R11, address);
    /* Every access is aligned, because the program may have set the alignment-check flag. */
    for (size_t at = 0, width; at < size; at += width) {
        width = (address + at) % sizeof(uint32_t) == 0 && size - at >= sizeof(uint32_t)
                    ? sizeof(uint32_t)
                    : 1;
        PUT(guard->code, 0x41, width == 1 ? 0x80 : 0x81, 0x7b, at); /* cmp $value, at(%r11) */
        put_bytes(guard->code, bytes + at, width);
        vec_push(&guard->mismatches, put_jump(guard->code, CONDITION_NOT_EQUAL));
    }
}

void guard_restore(struct code code) {
    put_flags_from_ax(code);
    put_reloads(code, BORROWED & ~PARKABLE);
}

void guard_land_mismatches(struct guard *guard, struct code code) {
    vec_each (site, &guard->mismatches)
        unit_patch(code.unit, *site, *code.end);
    vec_free(&guard->mismatches);
    guard_restore(code);
}

/* A difference goes on in the cold code that follows. */
static void emit_comparison(struct emitter *emitter, const struct block *block) {
    struct guard guard = guard_begin(emitter, 0);
    uint8_t bytes[INT8_MAX];
    size_t size = 0;
    for (size_t i = 0; i < block->count; i++) {
        const struct instruction *instruction = &block->instructions[i];
        memcpy(bytes + size, instruction->bytes, instruction->length);
        size += instruction->length;
        if (i + 1 == block->count || size + INSTRUCTION_MAX_LENGTH > sizeof bytes ||
            instruction->patched_bytes) {
            guard_compare(&guard, instruction_end(instruction) - size, bytes,
                          size - instruction->patched_bytes);
            size = 0;
        }
    }
    guard_restore(emitter->hot);
    guard_land_mismatches(&guard, emitter->cold);
}

void emit_source_check(struct emitter *emitter, const struct block *block) {
    const struct source *source = emitter->source;
    uint32_t place = *emitter->hot.end;
    uint32_t way_out = put_exit(emitter->cold, emitter->parking, EXIT_STALE, place);
    if (source->note_block)
        source->note_block(source->context, block, way_out);
    if (block->instructions->is_checked) {
        emit_comparison(emitter, block);
        put_exit(emitter->cold, emitter->parking, EXIT_STALE, place);
    } else {
        PUT(emitter->hot, 0x0f, 0x1f, 0x44, 0, 0); /* A nop, as room for the jump. */
    }
}
