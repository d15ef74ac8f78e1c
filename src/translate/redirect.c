#include "translate/redirect.h"

#include <string.h>

#include "runtime/runtime.h"
#include "translate/emitter.h"

enum { CONDITION_BELOW = 2, CONDITION_NOT_BELOW = 3 };

/* Those that can be a base with no more bytes, in the bank that the prefixes already select. */
static unsigned free_bases(const struct instruction *instruction) {
    enum { UNFIT = PARKABLE | 1 << RAX | 1 << RSP | 1 << RBP | 1 << R12 | 1 << R13 };
    return ~(instruction->reads | instruction->writes | UNFIT) &
           (instruction->high_base ? 0xff00 : 0x00ff);
}

bool redirect_is_possible(const struct instruction *instruction) {
    struct memory_access access;
    return operands_can_move(instruction, &access) && access.size <= LARGEST_OPERAND &&
           free_bases(instruction);
}

bool redirect_applies(const struct emitter *emitter, const struct instruction *instruction) {
    return emitter->unit->hot_places.count &&
           map_get(&emitter->unit->hot_places, instruction->pc) &&
           redirect_is_possible(instruction);
}

static struct instruction with_base(const struct instruction *instruction, int base) {
    enum { HAS_SIB = 4, NO_BASE = 5 };
    const uint8_t *modrm = instruction->bytes + instruction->modrm;
    unsigned mode = *modrm >> 6, sib = (*modrm & 7) == HAS_SIB;
    unsigned dropped = sib + (mode == 1 ? 1 : mode == 2 || (modrm[sib] & 7) == NO_BASE ? 4 : 0);
    struct instruction copy = *instruction;
    copy.rip_relative = false;
    copy.length -= dropped;
    copy.bytes[copy.modrm] = (*modrm & 0x38) | (base & 7);
    memcpy(copy.bytes + copy.modrm + 1, modrm + 1 + dropped, copy.length - copy.modrm - 1);
    return copy;
}

static uint32_t put_jump_if_r11(struct code code, int condition, struct low_address word) {
    PUT(code, 0x4c, 0x3b); /* cmp word, %r11 */
    put_low_operand(code, R11, word, 0);
    return put_jump(code, condition);
}

static void restore_flags(struct code code) {
    put_flags_from_ax(code);
    put_reloads(code, 1 << RAX);
}

void emit_redirected(struct emitter *emitter, const struct instruction *instruction) {
    struct code hot = emitter->hot;
    struct memory_access access;
    operands_can_move(instruction, &access);
    int base = __builtin_ctz(free_bases(instruction));
    emit_spot_at(emitter, instruction->pc);
    parking_fetch(&emitter->parking, hot, instruction->reads | BUDGET_REGISTER);
    /* A new spot, since that one may stand for no change in what is parked. */
    emit_spot(emitter, instruction->pc);
    emit_borrow(emitter, instruction->pc, DISPATCH_REGISTERS | 1 << RAX | 1 << base);
    put_address_to_r11(hot, &access);
    put_store(hot, R11, RUNTIME_FIELD(operand));
    put_flags_to_ax(hot);
    uint32_t below = put_jump_if_r11(hot, CONDITION_BELOW, RUNTIME_FIELD(guarded.start));
    uint32_t above = put_jump_if_r11(hot, CONDITION_NOT_BELOW, RUNTIME_FIELD(guarded.end));
    restore_flags(hot);
    put_request(hot, instruction, TRACEFMT_OPERAND | access.size << 16 | access.writes << 24);
    uint32_t served = put_jump(hot, CONDITION_ALWAYS);
    unit_patch(emitter->unit, below, *hot.end);
    unit_patch(emitter->unit, above, *hot.end);
    restore_flags(hot);
    unit_patch(emitter->unit, served, *hot.end);
    put_load(hot, base, RUNTIME_FIELD(operand));
    parking_fetch(&emitter->parking, hot, DISPATCH_REGISTERS);
    struct instruction copy = with_base(instruction, base);
    put_instruction(hot, &copy);
    put_reloads(hot, 1 << base);
    emitter->parking.saved &= ~instruction->writes;
}
