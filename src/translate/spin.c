#include "translate/spin.h"

#include <string.h>
#include <sys/param.h>

#include "runtime/runtime.h"
#include "translate/emitter.h"
#include "translate/zydis.h"

enum { LOOKS = 1, SWAPS };

static const uint8_t parts[ZYDIS_MNEMONIC_MAX_VALUE + 1] = {
    [ZYDIS_MNEMONIC_MOV] = LOOKS,     [ZYDIS_MNEMONIC_MOVZX] = LOOKS,
    [ZYDIS_MNEMONIC_MOVSX] = LOOKS,   [ZYDIS_MNEMONIC_MOVSXD] = LOOKS,
    [ZYDIS_MNEMONIC_CDQE] = LOOKS,    [ZYDIS_MNEMONIC_LEA] = LOOKS,
    [ZYDIS_MNEMONIC_CMP] = LOOKS,     [ZYDIS_MNEMONIC_TEST] = LOOKS,
    [ZYDIS_MNEMONIC_BT] = LOOKS,      [ZYDIS_MNEMONIC_AND] = LOOKS,
    [ZYDIS_MNEMONIC_XOR] = LOOKS,     [ZYDIS_MNEMONIC_SUB] = LOOKS,
    [ZYDIS_MNEMONIC_ADD] = LOOKS,     [ZYDIS_MNEMONIC_SHR] = LOOKS,
    [ZYDIS_MNEMONIC_SETZ] = LOOKS,    [ZYDIS_MNEMONIC_SETNZ] = LOOKS,
    [ZYDIS_MNEMONIC_NOP] = LOOKS,     [ZYDIS_MNEMONIC_XCHG] = SWAPS,
    [ZYDIS_MNEMONIC_CMPXCHG] = SWAPS, [ZYDIS_MNEMONIC_BTS] = SWAPS,
};

static unsigned part_of(const struct instruction *instruction) {
    ZydisDecodedInstruction decoded;
    ZydisDecoderDecodeInstruction(zydis_decoder(), NULL, instruction->bytes, instruction->length,
                                  &decoded);
    return parts[decoded.mnemonic];
}

/* Nearly every instruction is ruled out by this, with no decoding. */
static bool may_have_branch_back(const uint8_t *bytes, size_t size) {
    for (size_t end = 4; end <= size; end++)
        if (bytes[end - 1] == (uint8_t)-end && bytes[end - 2] >> 4 == 7)
            return true;
    return false;
}

unsigned spin_find(const struct instruction *head, const uint8_t *bytes, size_t size) {
    if (head->length == 2 && memcmp(bytes, "\xf3\x90", 2) == 0)
        return SPIN_BY_PAUSE;
    size = MIN(MIN(size, (size_t)SPIN_BYTES), PAGE_BYTES - head->pc % PAGE_BYTES);
    if (!may_have_branch_back(bytes, size))
        return 0;
    unsigned ticks = 0, read_first = 0, written = 0, swapped = 0, loads = 0;
    struct instruction next;
    for (size_t at = 0; at < size; at += next.length) {
        instruction_decode(&next, head->pc + at, bytes + at, size - at);
        if (next.kind == INSTRUCTION_BRANCH && ++ticks < SPIN_BY_PAUSE && next.target == head->pc)
            return loads && !(read_first & written & ~swapped) ? ticks : 0;
        if (next.kind == INSTRUCTION_BRANCH)
            continue;
        struct memory_accesses accesses;
        unsigned part = next.kind <= INSTRUCTION_NOP ? part_of(&next) : 0;
        if (!part || (part == LOOKS && operands_store(&next, false)))
            return 0;
        operands_find_accesses(&next, &accesses);
        loads += accesses.count;
        read_first |= next.reads & ~written;
        written |= next.writes;
        swapped |= part == SWAPS && accesses.count ? next.writes : 0;
    }
    return 0;
}

void emit_spin(struct emitter *emitter, const struct instruction *instruction) {
    struct code hot = emitter->hot;
    struct instruction place = {.pc = instruction->pc};
    emit_spot_at(emitter, place.pc);
    if (emitter->instruments.count) {
        if (instruction->spins == SPIN_BY_PAUSE) /* Replay may have to stop at every pass. */
            put_instruction(hot, instruction);
        emit_spot(emitter, place.pc);
        return;
    }
    parking_fetch(&emitter->parking, hot, BUDGET_REGISTER);
    emit_spot(emitter, place.pc);
    emit_borrow(emitter, place.pc, DISPATCH_REGISTERS);
    put_load(hot, RCX, RUNTIME_FIELD(spins_left));
    PUT(hot, 0x48, OPCODE_LEA, 0x49, 0xff); /* lea -1(%rcx), %rcx */
    put_store(hot, RCX, RUNTIME_FIELD(spins_left));
    PUT(hot, 0xe3, 5); /* jrcxz over the jump */
    uint32_t site = put_jump(hot, CONDITION_ALWAYS);
    put_request(hot, &place, RUNTIME_SPIN | instruction->spins << 16);
    unit_patch(emitter->unit, site, *hot.end);
    emit_spot(emitter, place.pc);
}
