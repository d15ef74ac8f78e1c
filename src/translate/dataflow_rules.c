/* The instructions that move bytes, and which byte goes where. */
#include "translate/dataflow_rules.h"

#include "tracee/registers.h"

enum { LANE = 16, HALF_LANE = 8 };

static const struct byte_source untouched = {.kind = DERIVED_NOT},
                                padding = {.kind = DERIVED_PADDING},
                                sign_fill = {.kind = DERIVED_SIGN},
                                constant = {.kind = DERIVED_CONSTANT},
                                computed = {.kind = DERIVED_COMPUTED};

static struct byte_source left(struct written_byte byte, unsigned index) {
    return byte_of(byte.flow->left, index);
}

/* An element in memory may stand for a whole vector of them. */
static struct byte_source right(struct written_byte byte, unsigned index) {
    struct spot spot = byte.flow->right;
    return byte_of(spot, spot.kind == SPOT_MEMORY && spot.size ? index % spot.size : index);
}

static unsigned lane_start(struct written_byte byte) {
    return byte.index / LANE * LANE;
}

static bool is_first_operand(struct written_byte byte) {
    return spot_starts_with(byte.operand, byte.flow->data[0]);
}

/* ---- General registers ---- */

static struct byte_source move(struct written_byte byte) {
    if (byte.flow->has_immediate)
        return constant;
    return byte.index < (byte.unit ?: byte.flow->right.size) ? right(byte, byte.index) : padding;
}

static struct byte_source extend_sign(struct written_byte byte) {
    return byte.index < byte.flow->right.size ? right(byte, byte.index) : sign_fill;
}

static struct byte_source reverse(struct written_byte byte) {
    return right(byte, byte.operand.size - 1 - byte.index);
}

static struct byte_source exchange(struct written_byte byte) {
    return is_first_operand(byte) ? right(byte, byte.index) : left(byte, byte.index);
}

static struct byte_source exchange_and_add(struct written_byte byte) {
    return is_first_operand(byte) ? computed : left(byte, byte.index);
}

static struct byte_source compare_and_exchange(struct written_byte byte) {
    struct spot expected = {SPOT_GENERAL, RAX, 0, byte.operand.size};
    bool is_equal = true;
    for (unsigned i = 0; i < expected.size; i++)
        is_equal &= dataflow_read_byte(byte.flow, expected, i) ==
                    dataflow_read_byte(byte.flow, byte.flow->left, i);
    if (is_first_operand(byte))
        return is_equal ? right(byte, byte.index) : untouched;
    return is_equal ? untouched : left(byte, byte.index);
}

static bool is_stack_pointer(struct spot spot) {
    return spot.kind == SPOT_GENERAL && spot.number == RSP;
}

static struct byte_source push(struct written_byte byte) {
    return is_stack_pointer(byte.operand) ? computed : move(byte);
}

static struct byte_source call(struct written_byte byte) {
    return is_stack_pointer(byte.operand) ? computed : constant;
}

/* `unit` is the register that points to the top of the stack. */
static struct byte_source pop(struct written_byte byte) {
    struct spot top = {SPOT_MEMORY, .offset = byte.flow->machine->registers->general[byte.unit]};
    return is_stack_pointer(byte.operand) ? computed : byte_of(top, byte.index);
}

/* The opcode's low bits are the condition, and the lowest negates it. */
static struct byte_source move_if(struct written_byte byte) {
    uint64_t flags = byte.flow->machine->registers->flags;
    bool carry = flags & ZYDIS_CPUFLAG_CF, zero = flags & ZYDIS_CPUFLAG_ZF;
    bool sign = flags & ZYDIS_CPUFLAG_SF, overflow = flags & ZYDIS_CPUFLAG_OF;
    bool parity = flags & ZYDIS_CPUFLAG_PF, less = sign != overflow;
    const bool holds[] = {overflow, carry, zero, carry || zero, sign, parity, less, less || zero};
    uint8_t code = byte.flow->decoded.opcode;
    return holds[code >> 1 & 7] != (code & 1) ? right(byte, byte.index) : untouched;
}

static struct byte_source load_address(struct written_byte byte) {
    const ZydisDecodedOperandMem *address = &byte.flow->operands[1].mem;
    if (address->index != ZYDIS_REGISTER_NONE)
        return computed;
    if (address->base == ZYDIS_REGISTER_RIP || address->base == ZYDIS_REGISTER_NONE)
        return constant;
    struct spot base = {SPOT_GENERAL, .number = ZydisRegisterGetId(address->base)};
    bool is_whole = ZydisRegisterGetClass(address->base) == ZYDIS_REGCLASS_GPR64;
    return address->disp.value == 0 && is_whole ? byte_of(base, byte.index) : computed;
}

/* Such as xor of a register with itself. */
static struct byte_source cancel(struct written_byte byte) {
    return !byte.flow->has_immediate && spot_starts_with(byte.flow->left, byte.flow->right)
               ? constant
               : computed;
}

/* ---- Packing small values into a register, and taking them out ---- */

static struct byte_source by_arithmetic(struct byte_source source) {
    source.is_arithmetic = true;
    return source;
}

enum { DOWN, UP, ROUND };

static struct byte_source shift(struct written_byte byte) {
    const struct dataflow *flow = byte.flow;
    unsigned size = byte.operand.size, bits = flow->immediate % (size == 8 ? 64 : 32);
    if (!flow->has_immediate || bits % 8)
        return computed;
    bool is_up = byte.unit & UP;
    unsigned from = is_up ? byte.index - bits / 8 : byte.index + bits / 8;
    from = byte.unit & ROUND ? from % size : from;
    return from < size ? by_arithmetic(right(byte, from)) : computed;
}

/* `unit` is the byte that leaves the other operand's as it is. */
static bool is_neutral(struct written_byte byte, struct spot operand, unsigned size) {
    bool is_all = true;
    for (unsigned i = 0; i < size; i++)
        is_all &= dataflow_read_byte(byte.flow, operand, byte.index / size * size + i) == byte.unit;
    return is_all;
}

/* Where the bytes of both operands are neutral, their neighbours tell which was meant. */
static struct byte_source combine(struct written_byte byte) {
    const struct dataflow *flow = byte.flow;
    if (flow->has_immediate)
        return (uint8_t)(flow->immediate >> 8 * byte.index) == byte.unit
                   ? by_arithmetic(right(byte, byte.index))
                   : computed;
    for (unsigned size = 1; size < byte.operand.size; size *= 2) {
        bool keeps_left = is_neutral(byte, flow->right, size);
        if (keeps_left != is_neutral(byte, flow->left, size))
            return by_arithmetic(keeps_left ? left(byte, byte.index) : right(byte, byte.index));
    }
    return computed;
}

/* ---- Vectors ---- */

static struct byte_source move_low(struct written_byte byte) {
    if (byte.index < byte.unit)
        return right(byte, byte.index);
    return left(byte, byte.index);
}

static struct byte_source move_scalar(struct written_byte byte) {
    return byte.flow->right.kind == SPOT_MEMORY ? move(byte) : move_low(byte);
}

static struct byte_source move_high(struct written_byte byte) {
    if (byte.operand.kind == SPOT_MEMORY)
        return right(byte, HALF_LANE + byte.index);
    return byte.index < HALF_LANE ? left(byte, byte.index) : right(byte, byte.index - HALF_LANE);
}

static struct byte_source move_high_to_low(struct written_byte byte) {
    return byte.index < HALF_LANE ? right(byte, HALF_LANE + byte.index) : left(byte, byte.index);
}

static struct byte_source move_masked(struct written_byte byte) {
    if (dataflow_read_byte(byte.flow, byte.flow->left, byte.index | (byte.unit - 1)) & 0x80)
        return right(byte, byte.index);
    return byte.operand.kind == SPOT_MEMORY ? untouched : padding;
}

static struct byte_source duplicate_even(struct written_byte byte) {
    return right(byte, byte.index & ~byte.unit);
}

static struct byte_source duplicate_odd(struct written_byte byte) {
    return right(byte, byte.index | byte.unit);
}

static struct byte_source broadcast(struct written_byte byte) {
    return right(byte, byte.index % byte.unit);
}

static struct byte_source insert(struct written_byte byte) {
    return byte.index / byte.unit == byte.flow->immediate % (byte.operand.size / byte.unit)
               ? right(byte, byte.index % byte.unit)
               : left(byte, byte.index);
}

static struct byte_source insert_float(struct written_byte byte) {
    uint8_t choice = byte.flow->immediate;
    unsigned element = byte.index / 4;
    if (choice >> element & 1)
        return padding;
    return element == (choice >> 4 & 3) ? right(byte, (choice >> 6) * 4 + byte.index % 4)
                                        : left(byte, byte.index);
}

static struct byte_source extract(struct written_byte byte) {
    uint64_t elements = byte.flow->right.size / byte.unit;
    if (byte.index >= byte.unit)
        return padding;
    return elements ? right(byte, byte.flow->immediate % elements * byte.unit + byte.index)
                    : computed;
}

static struct byte_source interleave(struct written_byte byte, unsigned first) {
    unsigned element = byte.index % LANE / byte.unit;
    unsigned from = lane_start(byte) + first + element / 2 * byte.unit + byte.index % byte.unit;
    return element % 2 ? right(byte, from) : left(byte, from);
}

static struct byte_source unpack_low(struct written_byte byte) {
    return interleave(byte, 0);
}

static struct byte_source unpack_high(struct written_byte byte) {
    return interleave(byte, HALF_LANE);
}

/* Two bits of the immediate choose each element from its group of four. */
static unsigned choose_of_four(struct written_byte byte) {
    unsigned group = 4 * byte.unit, element = byte.index % group / byte.unit;
    return byte.index / group * group + (byte.flow->immediate >> 2 * element & 3) * byte.unit +
           byte.index % byte.unit;
}

static struct byte_source shuffle(struct written_byte byte) {
    return byte.flow->has_immediate ? right(byte, choose_of_four(byte)) : computed;
}

static struct byte_source shuffle_low(struct written_byte byte) {
    return byte.index & HALF_LANE ? right(byte, byte.index) : shuffle(byte);
}

static struct byte_source shuffle_high(struct written_byte byte) {
    return byte.index & HALF_LANE ? shuffle(byte) : right(byte, byte.index);
}

static struct byte_source shuffle_floats(struct written_byte byte) {
    return byte.index & HALF_LANE ? shuffle(byte) : left(byte, choose_of_four(byte));
}

static unsigned choose_of_two(struct written_byte byte) {
    return lane_start(byte) + (byte.flow->immediate >> byte.index / HALF_LANE & 1) * HALF_LANE +
           byte.index % HALF_LANE;
}

static struct byte_source shuffle_doubles(struct written_byte byte) {
    unsigned from = choose_of_two(byte);
    return byte.index & HALF_LANE ? right(byte, from) : left(byte, from);
}

static struct byte_source permute_doubles(struct written_byte byte) {
    return byte.flow->has_immediate ? right(byte, choose_of_two(byte)) : computed;
}

static struct byte_source shuffle_bytes(struct written_byte byte) {
    uint8_t choice = dataflow_read_byte(byte.flow, byte.flow->right, byte.index);
    return choice & 0x80 ? padding : left(byte, lane_start(byte) + choice % LANE);
}

static struct byte_source permute(struct written_byte byte) {
    if (byte.flow->has_immediate)
        return shuffle(byte);
    unsigned within = byte.index % byte.unit;
    uint8_t choice = dataflow_read_byte(byte.flow, byte.flow->left, byte.index - within);
    return right(byte, (choice * byte.unit + within) % byte.operand.size);
}

static struct byte_source permute_lanes(struct written_byte byte) {
    unsigned choice = byte.flow->immediate >> byte.index / LANE * 4;
    unsigned from = (choice & 1) * LANE + byte.index % LANE;
    return choice & 8 ? padding : choice & 2 ? right(byte, from) : left(byte, from);
}

static struct byte_source align(struct written_byte byte) {
    unsigned from = byte.index % LANE + (uint8_t)byte.flow->immediate;
    if (from >= 2 * LANE)
        return padding;
    return from < LANE ? right(byte, lane_start(byte) + from)
                       : left(byte, lane_start(byte) + from - LANE);
}

static struct byte_source shift_lanes(struct written_byte byte) {
    unsigned within = byte.index % LANE, count = (uint8_t)byte.flow->immediate;
    unsigned from = byte.unit == UP ? within - count : within + count;
    return from < LANE ? right(byte, lane_start(byte) + from) : padding;
}

static struct byte_source blend(struct written_byte byte) {
    return byte.flow->immediate >> byte.index / byte.unit % 8 & 1 ? right(byte, byte.index)
                                                                  : left(byte, byte.index);
}

/* The older encoding has its mask in xmm0. */
static struct byte_source blend_by_mask(struct written_byte byte) {
    const struct dataflow *flow = byte.flow;
    bool names_mask = flow->data_count == 4;
    struct spot mask = names_mask ? flow->right : (struct spot){.kind = SPOT_VECTOR};
    bool takes = dataflow_read_byte(flow, mask, byte.index | (byte.unit - 1)) & 0x80;
    return byte_of(flow->data[names_mask + takes], byte.index);
}

/* `unit` has the sizes of an element before and after, as two hexadecimal digits. */
static struct byte_source widen(struct written_byte byte, struct byte_source rest) {
    unsigned narrow = byte.unit >> 4, wide = byte.unit & 0xf, within = byte.index % wide;
    return within < narrow ? right(byte, byte.index / wide * narrow + within) : rest;
}

static struct byte_source widen_unsigned(struct written_byte byte) {
    return widen(byte, padding);
}

static struct byte_source widen_signed(struct written_byte byte) {
    return widen(byte, sign_fill);
}

#define ROW(name, ...) [ZYDIS_MNEMONIC_##name] = {__VA_ARGS__}
#define BOTH(name, ...) ROW(name, __VA_ARGS__), ROW(V##name, __VA_ARGS__)
#define WIDENING(sizes, unit)                                                                      \
    BOTH(PMOVZX##sizes, widen_unsigned, unit), BOTH(PMOVSX##sizes, widen_signed, unit)
#define LANES(name, rule)                                                                          \
    ROW(name##128, rule, 16), ROW(name##32X4, rule, 16), ROW(name##64X2, rule, 16),                \
        ROW(name##32X8, rule, 32), ROW(name##64X4, rule, 32)

// clang-format off
static const struct rule {
    struct byte_source (*apply)(struct written_byte byte);
    uint8_t unit;
} rules[ZYDIS_MNEMONIC_MAX_VALUE + 1] = {
    ROW(MOV, move, 0), ROW(MOVZX, move, 0), ROW(MOVNTI, move, 0),
    ROW(MOVSX, extend_sign, 0), ROW(MOVSXD, extend_sign, 0),
    ROW(CBW, extend_sign, 0), ROW(CWDE, extend_sign, 0), ROW(CDQE, extend_sign, 0),
    ROW(BSWAP, reverse, 0), ROW(MOVBE, reverse, 0),
    ROW(XCHG, exchange, 0), ROW(XADD, exchange_and_add, 0), ROW(CMPXCHG, compare_and_exchange, 0),
    ROW(PUSH, push, 0), ROW(CALL, call, 0), ROW(POP, pop, RSP), ROW(LEAVE, pop, RBP),
    ROW(LEA, load_address, 0), ROW(XOR, cancel, 0), ROW(SUB, cancel, 0),
    ROW(SHL, shift, UP), ROW(SHR, shift, DOWN), ROW(SAR, shift, DOWN),
    ROW(ROL, shift, ROUND | UP), ROW(ROR, shift, ROUND), ROW(RORX, shift, ROUND),
    ROW(OR, combine, 0), ROW(AND, combine, 0xff),

    BOTH(MOVAPS, move, 0), BOTH(MOVAPD, move, 0), BOTH(MOVUPS, move, 0), BOTH(MOVUPD, move, 0),
    BOTH(MOVDQA, move, 0), BOTH(MOVDQU, move, 0), BOTH(LDDQU, move, 0),
    BOTH(MOVNTDQ, move, 0), BOTH(MOVNTDQA, move, 0), BOTH(MOVNTPS, move, 0), BOTH(MOVNTPD, move, 0),
    ROW(VMOVDQA32, move, 0), ROW(VMOVDQA64, move, 0), ROW(VMOVDQU8, move, 0),
    ROW(VMOVDQU16, move, 0), ROW(VMOVDQU32, move, 0), ROW(VMOVDQU64, move, 0),
    BOTH(MOVD, move, 4), BOTH(MOVQ, move, 8),
    BOTH(MOVSS, move_scalar, 4), BOTH(MOVSD, move_scalar, 8),
    BOTH(MOVLPS, move_low, 8), BOTH(MOVLPD, move_low, 8), BOTH(MOVHLPS, move_high_to_low, 0),
    BOTH(MOVHPS, move_high, 0), BOTH(MOVHPD, move_high, 0), BOTH(MOVLHPS, move_high, 0),
    ROW(VMASKMOVPS, move_masked, 4), ROW(VMASKMOVPD, move_masked, 8),
    ROW(VPMASKMOVD, move_masked, 4), ROW(VPMASKMOVQ, move_masked, 8),
    BOTH(MOVDDUP, duplicate_even, 8), BOTH(MOVSLDUP, duplicate_even, 4),
    BOTH(MOVSHDUP, duplicate_odd, 4),
    ROW(VPBROADCASTB, broadcast, 1), ROW(VPBROADCASTW, broadcast, 2),
    ROW(VPBROADCASTD, broadcast, 4), ROW(VPBROADCASTQ, broadcast, 8),
    ROW(VBROADCASTSS, broadcast, 4), ROW(VBROADCASTSD, broadcast, 8),
    LANES(VBROADCASTI, broadcast), LANES(VBROADCASTF, broadcast),
    BOTH(PINSRB, insert, 1), BOTH(PINSRW, insert, 2), BOTH(PINSRD, insert, 4),
    BOTH(PINSRQ, insert, 8), BOTH(INSERTPS, insert_float, 0),
    LANES(VINSERTI, insert), LANES(VINSERTF, insert),
    BOTH(PEXTRB, extract, 1), BOTH(PEXTRW, extract, 2), BOTH(PEXTRD, extract, 4),
    BOTH(PEXTRQ, extract, 8), BOTH(EXTRACTPS, extract, 4),
    LANES(VEXTRACTI, extract), LANES(VEXTRACTF, extract),
    BOTH(PUNPCKLBW, unpack_low, 1), BOTH(PUNPCKHBW, unpack_high, 1),
    BOTH(PUNPCKLWD, unpack_low, 2), BOTH(PUNPCKHWD, unpack_high, 2),
    BOTH(PUNPCKLDQ, unpack_low, 4), BOTH(PUNPCKHDQ, unpack_high, 4),
    BOTH(PUNPCKLQDQ, unpack_low, 8), BOTH(PUNPCKHQDQ, unpack_high, 8),
    BOTH(UNPCKLPS, unpack_low, 4), BOTH(UNPCKHPS, unpack_high, 4),
    BOTH(UNPCKLPD, unpack_low, 8), BOTH(UNPCKHPD, unpack_high, 8),
    BOTH(PSHUFD, shuffle, 4), BOTH(PSHUFLW, shuffle_low, 2), BOTH(PSHUFHW, shuffle_high, 2),
    BOTH(SHUFPS, shuffle_floats, 4), BOTH(SHUFPD, shuffle_doubles, 0),
    BOTH(PSHUFB, shuffle_bytes, 0), ROW(VPERMILPS, shuffle, 4), ROW(VPERMILPD, permute_doubles, 0),
    ROW(VPERMB, permute, 1), ROW(VPERMW, permute, 2), ROW(VPERMD, permute, 4),
    ROW(VPERMPS, permute, 4), ROW(VPERMQ, permute, 8), ROW(VPERMPD, permute, 8),
    ROW(VPERM2I128, permute_lanes, 0), ROW(VPERM2F128, permute_lanes, 0),
    BOTH(PALIGNR, align, 0), BOTH(PSLLDQ, shift_lanes, UP), BOTH(PSRLDQ, shift_lanes, DOWN),
    BOTH(PBLENDW, blend, 2), ROW(VPBLENDD, blend, 4), BOTH(BLENDPS, blend, 4),
    BOTH(BLENDPD, blend, 8), BOTH(PBLENDVB, blend_by_mask, 1), BOTH(BLENDVPS, blend_by_mask, 4),
    BOTH(BLENDVPD, blend_by_mask, 8),
    WIDENING(BW, 0x12), WIDENING(BD, 0x14), WIDENING(BQ, 0x18), WIDENING(WD, 0x24),
    WIDENING(WQ, 0x28), WIDENING(DQ, 0x48),
    BOTH(PXOR, cancel, 0), ROW(VPXORD, cancel, 0), ROW(VPXORQ, cancel, 0), BOTH(XORPS, cancel, 0),
    BOTH(XORPD, cancel, 0), BOTH(PCMPEQB, cancel, 0), BOTH(PCMPEQD, cancel, 0),
};
// clang-format on

struct byte_source dataflow_apply_rule(struct written_byte byte) {
    const ZydisDecodedInstruction *decoded = &byte.flow->decoded;
    const struct rule *rule = &rules[decoded->mnemonic];
    if (decoded->meta.category == ZYDIS_CATEGORY_CMOV)
        return move_if(byte);
    if (decoded->meta.category == ZYDIS_CATEGORY_SETCC)
        return byte_of((struct spot){.kind = SPOT_FLAGS}, 0);
    byte.unit = rule->unit;
    return rule->apply ? rule->apply(byte) : computed;
}
