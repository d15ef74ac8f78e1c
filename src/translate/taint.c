#include "translate/taint.h"

#include <fnmatch.h>

#include "tracee/registers.h"
#include "translate/operands.h"
#include "translate/zydis.h"

enum { FIRST_VECTOR = 16, FIRST_MASK = 48 };
#define FLAGS_BIT (1UL << 56)
#define OTHER_BIT (1UL << 57) /* x87 and the like. */

static uint64_t bit_of(ZydisRegister name) {
    ZydisRegister whole =
        ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name) ?: name;
    switch (ZydisRegisterGetClass(whole)) {
    case ZYDIS_REGCLASS_GPR64:
        return 1UL << ZydisRegisterGetId(whole);
    case ZYDIS_REGCLASS_ZMM:
        return 1UL << (FIRST_VECTOR + ZydisRegisterGetId(whole));
    case ZYDIS_REGCLASS_MASK:
        return 1UL << (FIRST_MASK + ZydisRegisterGetId(whole));
    case ZYDIS_REGCLASS_FLAGS:
        return FLAGS_BIT;
    default:
        return name == ZYDIS_REGISTER_NONE ? 0 : OTHER_BIT;
    }
}

struct flow {
    uint64_t sources, addresses, targets, replaced;
    bool stores;
    uint64_t bits; /* Of the result, that would depend on the value if a source does. */
};

static uint64_t low_bits(uint64_t count) {
    return count < 64 ? (1UL << count) - 1 : UINT64_MAX;
}

void taint_narrow(struct taint *taint, uint64_t offset, uint64_t size) {
    /* For a vector it matters only that they are not all. */
    taint->loaded_bits = offset < 8 ? low_bits(8 * size) << 8 * offset : 1;
    taint->loaded_bits -= taint->loaded_bits == UINT64_MAX;
}

/* Which of its bits depend on the value. */
static uint64_t bits_in(const struct taint *taint, const ZydisDecodedOperand *operand) {
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
        return taint->has_begun ? 0 : taint->loaded_bits;
    ZydisRegister name = operand->reg.value;
    uint64_t bit = operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? bit_of(name) : 0;
    if (!(taint->partial_registers & bit))
        return taint->registers & bit ? UINT64_MAX : 0;
    if (bit >> FIRST_VECTOR)
        return 1;
    bool is_high = name >= ZYDIS_REGISTER_AH && name <= ZYDIS_REGISTER_BH;
    return taint->bits[__builtin_ctzl(bit)] >> 8 * is_high & low_bits(operand->size);
}

static bool is_named(const ZydisDecodedInstruction *decoded, const char *pattern) {
    return fnmatch(pattern, ZydisMnemonicGetString(decoded->mnemonic), FNM_EXTMATCH) == 0;
}

/* Masks and shifts of general registers are followed bit by bit. Whatever picks from a vector is
 * taken to drop the part. */
static uint64_t bits_of_result(const struct taint *taint, const ZydisDecodedInstruction *decoded,
                               const ZydisDecodedOperand *operands) {
    uint64_t bits = 0;
    bool is_vector = false;
    for (const ZydisDecodedOperand *at = operands; at < operands + decoded->operand_count; at++) {
        if (at->type == ZYDIS_OPERAND_TYPE_MEMORY && at->mem.type == ZYDIS_MEMOP_TYPE_AGEN)
            return UINT64_MAX;
        if (at->actions & ZYDIS_OPERAND_ACTION_MASK_READ)
            bits |= bits_in(taint, at);
        is_vector |= at->type == ZYDIS_OPERAND_TYPE_REGISTER &&
                     bit_of(at->reg.value) & low_bits(FIRST_MASK) & ~low_bits(FIRST_VECTOR);
    }
    if (!bits || bits == UINT64_MAX ||
        is_named(decoded, "@(mov|movzx|?(v)mov@(dq[au]*|[au]p[sd]))"))
        return bits;
    if (is_vector && !taint->has_begun && is_named(decoded, "?(v)@(mov|*insert|pinsr)*"))
        return bits;
    if (is_vector)
        return is_named(decoded, "*@(shuf|perm|unpck|pack|blend|extr|align|and|ps[lr][la]|mov)*")
                   ? 0
                   : UINT64_MAX;
    if (decoded->operand_count_visible != 2 || operands[1].type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return is_named(decoded, "@(and|or|xor|test)") ? bits : UINT64_MAX;
    uint64_t constant = operands[1].imm.value.u, whole = low_bits(operands->size);
    bool has_sign = bits >> (operands->size - 1) & 1;
    if (is_named(decoded, "@(and|test)"))
        return bits & constant;
    if (is_named(decoded, "shl"))
        return bits << constant % operands->size & whole;
    if (is_named(decoded, has_sign ? "shr" : "@(shr|sar)"))
        return bits >> constant % operands->size;
    return UINT64_MAX;
}

static bool only_zeroes(const ZydisDecodedInstruction *decoded,
                        const ZydisDecodedOperand *operands) {
    const ZydisDecodedOperand *last = &operands[decoded->operand_count_visible - 1];
    ZydisMnemonic name = decoded->mnemonic;
    return (name == ZYDIS_MNEMONIC_XOR || name == ZYDIS_MNEMONIC_PXOR ||
            name == ZYDIS_MNEMONIC_XORPS || name == ZYDIS_MNEMONIC_VPXOR ||
            name == ZYDIS_MNEMONIC_VXORPS) &&
           last->type == ZYDIS_OPERAND_TYPE_REGISTER && last[-1].type == last->type &&
           last[-1].reg.value == last->reg.value;
}

static struct flow flow_of(const struct taint *taint, const struct instruction *instruction) {
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    struct flow flow = {0};
    if (instruction->kind == INSTRUCTION_NOP ||
        !ZYAN_SUCCESS(ZydisDecoderDecodeFull(zydis_decoder(), instruction->bytes,
                                             instruction->length, &decoded, operands)))
        return flow;
    for (const ZydisDecodedOperand *at = operands; at < operands + decoded.operand_count; at++) {
        bool writes = at->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
        if (at->type == ZYDIS_OPERAND_TYPE_MEMORY) {
            *(at->mem.type == ZYDIS_MEMOP_TYPE_AGEN ? &flow.sources : &flow.addresses) |=
                bit_of(at->mem.base) | bit_of(at->mem.index);
            flow.stores |= writes;
        } else if (at->type == ZYDIS_OPERAND_TYPE_REGISTER) {
            uint64_t bit = bit_of(at->reg.value);
            bool reads = bit == FLAGS_BIT ? decoded.cpu_flags->tested
                                          : at->actions & ZYDIS_OPERAND_ACTION_MASK_READ;
            flow.sources |= reads ? bit : 0;
            flow.targets |= writes ? bit : 0;
            flow.replaced |= writes && at->size >= 32 ? bit : 0;
        }
    }
    if (only_zeroes(&decoded, operands))
        flow.sources = 0;
    flow.bits = taint->loaded_bits ? bits_of_result(taint, &decoded, operands) : UINT64_MAX;
    return flow;
}

static void give_result(struct taint *taint, const struct flow *flow, bool is_tainted) {
    uint64_t changed = is_tainted ? flow->targets : flow->replaced;
    taint->registers = is_tainted ? taint->registers | changed : taint->registers & ~changed;
    taint->partial_registers &= ~changed;
    if (!is_tainted || flow->bits == UINT64_MAX)
        return;
    taint->partial_registers |= flow->replaced & ~FLAGS_BIT;
    for (int i = 0; i < FIRST_VECTOR; i++)
        if (changed >> i & 1)
            taint->bits[i] = flow->bits;
}

enum taint_fate taint_follow(struct taint *taint, const struct instruction *instruction,
                             uint64_t flags) {
    enum { PUSH_RAX = 0x50 }; /* That only aligns the stack. */
    const uint64_t arguments = 1 << RDI | 1 << RSI | 1 << RDX;
    const uint64_t results = 1 << RAX | 1 << RDX | 3UL << FIRST_VECTOR;
    struct flow flow = flow_of(taint, instruction);
    int condition = operands_move_condition(instruction);
    bool is_tainted = !taint->has_begun || flow.sources & taint->registers;
    taint->was_sifted |= is_tainted && !flow.bits;
    is_tainted &= flow.bits != 0;
    taint->has_begun = true;
    taint->had_choice |= !taint->has_left && (condition >= 0 || instruction_ticks(instruction));
    if (flow.addresses & taint->registers ||
        (instruction_calls_kernel(instruction) && taint->registers & arguments))
        return TAINT_USED;
    if (condition >= 0 && !(taint->registers & FLAGS_BIT) &&
        !operands_condition_holds(condition, flags))
        return TAINT_LIVES;
    if (is_tainted && (flow.targets & OTHER_BIT || instruction_ends_block(instruction) ||
                       (flow.stores && instruction->bytes[0] != PUSH_RAX)))
        return TAINT_USED;
    if (!flow.stores)
        give_result(taint, &flow, is_tainted);
    if (instruction->kind == INSTRUCTION_RETURN && !taint->has_left)
        taint->registers &= results;
    taint->has_left |= instruction->kind == INSTRUCTION_RETURN || instruction_is_call(instruction);
    return taint->registers ? TAINT_LIVES : TAINT_GONE;
}
