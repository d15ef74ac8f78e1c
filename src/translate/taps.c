#include "translate/taps.h"

#include "translate/emitter.h"

static void put_address(struct code code, uint32_t offset) {
    PUT(code, 0x4c, OPCODE_LEA);
    put_low_operand(code, R11, LOW(USUAL_TAPS + offset), 0);
}

static void put_visit(struct code code, const uint8_t *entry) {
    put_address(code, TAP_CODE + (entry - tap_code));
    PUT(code, 0x48, OPCODE_LEA, 0x0d, 3, 0, 0, 0); /* lea past_the_jump(%rip), %rcx */
    PUT(code, 0x41, 0xff, 0xe3);                   /* jmp *%r11 */
}

static void check_slot(struct emitter *emitter, const struct instruction *instruction) {
    struct code hot = emitter->hot;
    bool calls = instruction_is_call(instruction);
    if (!calls && instruction->kind != INSTRUCTION_RETURN)
        return;
    emit_borrow(emitter, instruction->pc, DISPATCH_REGISTERS);
    PUT(hot, OPCODE_LEA, 0x4c, 0x24, calls ? -8 : 0); /* lea slot(%rsp), %ecx */
    PUT(hot, 0x0f, 0xb7, 0xc9);                       /* movzwl %cx, %ecx */
    put_address(hot, TAP_HEADS);
    PUT(hot, 0x41, OPCODE_LOAD, 0x0c, 0x0b, 0xe3, 0); /* mov (%r11,%rcx), %ecx; jrcxz over it */
    uint32_t start = *hot.end;
    put_visit(hot, calls ? tap_abandoned : tap_returned);
    emitter->unit->memory[start - 1] = *hot.end - start;
    emit_spot(emitter, instruction->pc);
}

static void note_tap(struct emitter *emitter, const struct instruction *instruction) {
    struct tapped_code *code = (struct tapped_code *)emitter->instruments.items[0];
    struct tap_site site;
    if (!code->find(code, instruction->pc, &site))
        return;
    emit_borrow(emitter, instruction->pc, PARKABLE);
    put_constant(emitter->hot, R11,
                 (uint64_t)site.id << 32 | (uint32_t)emitter->credit.ticks << 24 | site.recipe);
    put_store(emitter->hot, R11, LOW(USUAL_TAPS + TAP_ARGUMENT));
    put_visit(emitter->hot, tap_reached);
    emit_spot(emitter, instruction->pc)->starts_instruction = true;
}

const struct instrument untapped_instrument = {.name = "slots", .transfer = check_slot};

const struct instrument tapped_instrument = {
    .name = "taps",
    .needs = NEEDS_NO_SAVING,
    .instruction = note_tap,
    .transfer = check_slot,
};

bool taps_are_behind(const struct unit *unit, uint32_t offset, tracee_address pc) {
    size_t count = vec_count_leading(spot, &unit->spots, spot->offset <= offset);
    while (count-- > 0 && unit->spots.items[count].pc == pc) {
        if (unit->spots.items[count].starts_instruction)
            return true;
        if (unit->spots.items[count].starts_block)
            break;
    }
    return false;
}
