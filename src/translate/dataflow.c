#include "translate/dataflow.h"

#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "tracee/registers.h"
#include "translate/dataflow_rules.h"
#include "translate/operands.h"

enum {
    ARITHMETIC_FLAGS = ZYDIS_CPUFLAG_CF | ZYDIS_CPUFLAG_ZF | ZYDIS_CPUFLAG_SF | ZYDIS_CPUFLAG_OF,
    XMM_BYTES = 16,
    LOW_VECTORS = 16,
    X87_BYTES = 10,
};

static const struct byte_source untouched = {.kind = DERIVED_NOT},
                                padding = {.kind = DERIVED_PADDING},
                                computed = {.kind = DERIVED_COMPUTED};

static struct spot spot_of_register(ZydisRegister name) {
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    uint64_t size = ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, name) / 8;
    if (ZydisRegisterGetClass(whole) == ZYDIS_REGCLASS_GPR64)
        return (struct spot){SPOT_GENERAL, whole - ZYDIS_REGISTER_RAX,
                             name >= ZYDIS_REGISTER_AH && name <= ZYDIS_REGISTER_BH, size};
    if (ZydisRegisterGetClass(whole) == ZYDIS_REGCLASS_ZMM)
        return (struct spot){SPOT_VECTOR, whole - ZYDIS_REGISTER_ZMM0, 0, size};
    if (ZydisRegisterGetClass(name) == ZYDIS_REGCLASS_X87)
        return (struct spot){SPOT_X87, name - ZYDIS_REGISTER_ST0, 0, X87_BYTES};
    if (ZydisRegisterGetClass(name) == ZYDIS_REGCLASS_MASK)
        return (struct spot){SPOT_MASK, name - ZYDIS_REGISTER_K0, 0, sizeof(uint64_t)};
    return (struct spot){.kind = SPOT_OTHER, .size = size};
}

static bool is_data(const struct dataflow *flow, size_t index) {
    const ZydisDecodedOperand *operand = &flow->operands[index];
    return operand->type != ZYDIS_OPERAND_TYPE_IMMEDIATE &&
           operand->encoding != ZYDIS_OPERAND_ENCODING_MASK &&
           (operand->visibility != ZYDIS_OPERAND_VISIBILITY_HIDDEN ||
            (flow->decoded.operand_count_visible == 0 && flow->spots[index].kind != SPOT_OTHER));
}

static void take_apart(struct dataflow *flow, const struct instruction *instruction,
                       const struct machine *machine) {
    struct memory_accesses accesses;
    *flow = (struct dataflow){.machine = machine};
    if (instruction->kind == INSTRUCTION_NOP ||
        !ZYAN_SUCCESS(ZydisDecoderDecodeFull(zydis_decoder(), instruction->bytes,
                                             instruction->length, &flow->decoded, flow->operands)))
        flow->decoded = (ZydisDecodedInstruction){0};
    operands_find_accesses(instruction, &accesses);
    for (size_t i = 0, access = 0; i < flow->decoded.operand_count; i++) {
        const ZydisDecodedOperand *operand = &flow->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
            flow->spots[i] = spot_of_register(operand->reg.value);
        } else if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
            flow->immediate = operand->imm.value.u;
            flow->has_immediate = true;
        } else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
                   operand->mem.type != ZYDIS_MEMOP_TYPE_AGEN && access < accesses.count) {
            struct memory_access memory = accesses.items[access++];
            flow->spots[i] = (struct spot){access_is_strewn(&memory) ? SPOT_OTHER : SPOT_MEMORY, 0,
                                           access_address(memory, machine->registers), memory.size};
        }
        if (is_data(flow, i)) {
            flow->left = flow->right;
            flow->right = flow->data[flow->data_count++] = flow->spots[i];
        }
    }
}

uint8_t dataflow_read_byte(const struct dataflow *flow, struct spot spot, unsigned index) {
    uint8_t byte;
    flow->machine->read(flow->machine->context,
                        (struct spot){spot.kind, spot.number, spot.offset + index, 1}, &byte);
    return byte;
}

static bool writes(const ZydisDecodedOperand *operand) {
    return operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
}

static bool is_in_same_file(struct spot spot, struct spot other) {
    return spot.kind == other.kind && spot.number == other.number;
}

/* ---- Instructions whose operands do not tell the whole ---- */

/* For movs and stos. One that reads what it has itself written repeats its first bytes. */
static struct byte_source trace_string(const struct dataflow *flow, tracee_address address) {
    const struct tracefmt_registers *registers = flow->machine->registers;
    struct spot to = flow->data[0], from = flow->data[1];
    bool repeats = flow->decoded.attributes &
                   (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE);
    bool descends = registers->flags & ZYDIS_CPUFLAG_DF;
    uint64_t distance = descends ? to.offset + to.size - 1 - address : address - to.offset;
    if (distance / to.size >= (repeats ? registers->general[RCX] : 1))
        return untouched;
    if (from.kind != SPOT_MEMORY)
        return byte_of(from, (address - to.offset) % to.size);
    uint64_t lead = descends ? from.offset - to.offset : to.offset - from.offset;
    if (lead >= to.size)
        distance %= lead;
    while (lead && distance >= lead && distance % to.size < lead)
        distance -= lead;
    return byte_of(from, descends ? to.size - 1 - distance : distance);
}

/* The parts of ymm0 to ymm15 and of the x87 stack, which are at the same offsets in every form. */
static const struct saved_part {
    enum spot_kind kind;
    unsigned component, first_byte, offset, count;
} saved_parts[] = {
    {SPOT_X87, 0, 0, 32, 8},
    {SPOT_VECTOR, 1, 0, 160, LOW_VECTORS},
    {SPOT_VECTOR, 2, XMM_BYTES, 576, LOW_VECTORS},
};

static bool is_save_or_restore(const struct dataflow *flow) {
    ZydisInstructionCategory category = flow->decoded.meta.category;
    return flow->decoded.meta.isa_set == ZYDIS_ISA_SET_FXSAVE ||
           flow->decoded.meta.isa_set == ZYDIS_ISA_SET_FXSAVE64 ||
           ((category == ZYDIS_CATEGORY_XSAVE || category == ZYDIS_CATEGORY_XSAVEOPT) &&
            flow->spots[0].kind == SPOT_MEMORY);
}

static struct byte_source trace_saved(const struct dataflow *flow, struct spot byte) {
    struct spot area = flow->spots[0];
    bool saves = flow->operands[0].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
    bool is_legacy = area.size <= 512;
    uint64_t components = is_legacy ? 3 : flow->machine->registers->general[RAX];
    for (size_t i = 0; i < ARRAY_LENGTH(saved_parts); i++) {
        const struct saved_part *part = &saved_parts[i];
        uint64_t at = byte.offset - area.offset - part->offset;
        uint64_t within = byte.offset - part->first_byte;
        if (!(components >> part->component & 1))
            continue;
        if (saves && byte.kind == SPOT_MEMORY && at / XMM_BYTES < part->count)
            return byte_of((struct spot){part->kind, at / XMM_BYTES, part->first_byte, 1},
                           at % XMM_BYTES);
        if (!saves && byte.kind == part->kind && byte.number < part->count && within < XMM_BYTES)
            return byte_of(area, part->offset + (uint64_t)byte.number * XMM_BYTES + within);
    }
    return untouched;
}

/* How many registers it pops from the x87 stack, or -1 if it pushes one. */
static int count_x87_pops(const ZydisDecodedInstruction *decoded) {
    static const char *const pushers[] = {"fld",     "fild",   "fbld",    "fld1",   "fldz",
                                          "fldpi",   "fldl2e", "fldl2t",  "fldlg2", "fldln2",
                                          "fsincos", "fptan",  "fxtract", "fdecstp"};
    static const char *const poppers[] = {"fpatan", "fyl2x", "fyl2xp1"};
    const char *name = ZydisMnemonicGetString(decoded->mnemonic);
    if (name[0] != 'f' || decoded->mnemonic == ZYDIS_MNEMONIC_FNOP)
        return 0;
    for (size_t i = 0; i < ARRAY_LENGTH(pushers); i++)
        if (strcmp(name, pushers[i]) == 0)
            return -1;
    for (size_t i = 0; i < ARRAY_LENGTH(poppers); i++)
        if (strcmp(name, poppers[i]) == 0)
            return 1;
    const char *end = name + strlen(name);
    return (end[-1] == 'p') + (end[-1] == 'p' && end[-2] == 'p');
}

/* What fld and fst move is a copy only at its full width. */
static struct byte_source trace_x87(const struct dataflow *flow, struct spot byte) {
    ZydisMnemonic name = flow->decoded.mnemonic;
    int pops = count_x87_pops(&flow->decoded);
    struct spot top = {SPOT_X87, 0, 0, X87_BYTES}, other = top;
    for (size_t i = 0; i < flow->decoded.operand_count; i++)
        if (flow->spots[i].kind == SPOT_MEMORY ||
            (flow->spots[i].kind == SPOT_X87 && flow->spots[i].number))
            other = flow->spots[i];
    if (pops < 0 && byte.kind == SPOT_X87 && byte.number == 0)
        return name == ZYDIS_MNEMONIC_FLD && other.size == X87_BYTES ? byte_of(other, byte.offset)
                                                                     : computed;
    byte.number += byte.kind == SPOT_X87 ? pops : 0;
    for (size_t i = 0; pops >= 0 && i < flow->decoded.operand_count; i++) {
        struct spot to = flow->spots[i];
        uint64_t index = byte.offset - to.offset;
        if (!writes(&flow->operands[i]) || !is_in_same_file(to, byte) || index >= to.size)
            continue;
        if (name == ZYDIS_MNEMONIC_FXCH)
            return byte_of(to.number ? top : other, index);
        bool stores = name == ZYDIS_MNEMONIC_FST || name == ZYDIS_MNEMONIC_FSTP;
        return stores && to.size == X87_BYTES ? byte_of(top, index) : computed;
    }
    return byte_of(byte, 0);
}

/* ---- The others ---- */

static bool is_masked_off(const struct dataflow *flow, size_t operand, unsigned index) {
    ZydisMaskMode mode = flow->decoded.avx.mask.mode;
    if (operand > 0 || (mode != ZYDIS_MASK_MODE_MERGING && mode != ZYDIS_MASK_MODE_ZEROING))
        return false;
    unsigned element = index / MAX(flow->operands[0].element_size / 8, 1);
    struct spot mask = spot_of_register(flow->decoded.avx.mask.reg);
    return !(dataflow_read_byte(flow, mask, element / 8) >> element % 8 & 1);
}

/* Whether a write to it clears the rest of its register. */
static bool clears_rest(const struct dataflow *flow, struct spot operand) {
    if (operand.kind == SPOT_GENERAL)
        return operand.size == sizeof(uint32_t);
    return operand.kind == SPOT_VECTOR &&
           flow->decoded.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY;
}

static struct byte_source trace_operands(const struct dataflow *flow, struct spot byte) {
    for (size_t i = 0; i < flow->decoded.operand_count; i++) {
        struct spot to = flow->spots[i];
        uint64_t index = byte.offset - to.offset;
        if (!writes(&flow->operands[i]) || !is_in_same_file(to, byte) ||
            (index >= to.size && !clears_rest(flow, to)))
            continue;
        if (index >= to.size)
            return padding;
        if (is_masked_off(flow, i, index))
            return flow->decoded.avx.mask.mode == ZYDIS_MASK_MODE_ZEROING ? padding : untouched;
        struct byte_source source =
            dataflow_apply_rule((struct written_byte){flow, to, .index = index});
        /* Scalar arithmetic leaves the rest of a vector alone. */
        bool is_beyond = source.kind == DERIVED_COMPUTED && index >= flow->operands[i].size / 8U;
        return is_beyond ? untouched : source;
    }
    return untouched;
}

static struct byte_source trace_byte(const struct dataflow *flow, struct spot byte) {
    const ZydisDecodedInstruction *decoded = &flow->decoded;
    bool is_low_vector = byte.kind == SPOT_VECTOR && byte.number < LOW_VECTORS;
    if (decoded->mnemonic == ZYDIS_MNEMONIC_INVALID)
        return untouched;
    if (byte.kind == SPOT_FLAGS)
        return decoded->cpu_flags && (decoded->cpu_flags->modified & ARITHMETIC_FLAGS) ? computed
                                                                                       : untouched;
    if (decoded->mnemonic == ZYDIS_MNEMONIC_VZEROUPPER ||
        decoded->mnemonic == ZYDIS_MNEMONIC_VZEROALL)
        return is_low_vector &&
                       (byte.offset >= XMM_BYTES || decoded->mnemonic == ZYDIS_MNEMONIC_VZEROALL)
                   ? padding
                   : untouched;
    if (decoded->mnemonic == ZYDIS_MNEMONIC_SYSCALL && byte.kind == SPOT_GENERAL &&
        byte.number == RAX)
        return computed;
    if (is_save_or_restore(flow))
        return trace_saved(flow, byte);
    if (decoded->meta.isa_ext == ZYDIS_ISA_EXT_X87 || byte.kind == SPOT_X87)
        return trace_x87(flow, byte);
    if (decoded->meta.category != ZYDIS_CATEGORY_STRINGOP)
        return trace_operands(flow, byte);
    struct spot to = flow->data[0];
    if (!writes(&flow->operands[0]) || !is_in_same_file(to, byte))
        return byte.kind == SPOT_GENERAL && trace_operands(flow, byte).kind ? computed : untouched;
    if (byte.kind == SPOT_MEMORY)
        return trace_string(flow, byte.offset);
    return byte.offset < to.size   ? byte_of(flow->data[1], byte.offset)
           : clears_rest(flow, to) ? padding
                                   : untouched;
}

/* ---- From bytes to spots ---- */

/* Adds the next byte, if it continues the run. */
static bool extend(struct derivation *run, struct byte_source next) {
    if (next.kind != run->kind)
        return false;
    if (run->kind == DERIVED_COPY) {
        bool ascends =
            !run->is_reversed && next.spot.offset == run->source.offset + run->source.size;
        bool descends = (run->is_reversed || run->source.size == 1) &&
                        next.spot.offset == run->source.offset - 1;
        if (!is_in_same_file(next.spot, run->source) || !(ascends || descends))
            return false;
        run->is_reversed = descends;
        run->source.offset -= descends;
        run->source.size++;
    }
    run->written.size++;
    return true;
}

struct derivation dataflow_derive(const struct instruction *instruction,
                                  const struct machine *machine, struct spot spot) {
    struct dataflow flow;
    take_apart(&flow, instruction, machine);
    struct derivation best = {.kind = DERIVED_NOT};
    bool is_open = false, is_arithmetic = false;
    for (uint64_t i = 0; i < spot.size && (is_open || best.kind != DERIVED_COPY); i++) {
        struct spot byte = {spot.kind, spot.number, spot.offset + i, 1};
        struct byte_source source = trace_byte(&flow, byte);
        is_arithmetic |= source.is_arithmetic;
        if (source.kind == DERIVED_COPY && !source.is_arithmetic &&
            spot_starts_with(source.spot, byte))
            source = untouched;
        is_open = is_open && extend(&best, source);
        if (source.kind <= best.kind)
            continue;
        best = (struct derivation){source.kind, byte, .source = source.spot};
        is_open = true;
    }
    struct spot whole = flow.data[0];
    if (is_arithmetic && (best.written.size < spot.size || spot.size >= whole.size)) {
        spot.size = MIN(spot.offset + spot.size, whole.offset + whole.size);
        spot.offset = MAX(spot.offset, whole.offset);
        spot.size -= spot.offset;
        best = (struct derivation){DERIVED_COMPUTED, .written = spot};
    }
    if (best.kind && best.kind <= DERIVED_SIGN && best.written.offset > spot.offset) {
        spot.size = best.written.offset - spot.offset;
        return (struct derivation){DERIVED_COPY, spot, spot, .is_incidental = true};
    }
    best.is_incidental = flow.decoded.mnemonic == ZYDIS_MNEMONIC_LEAVE ||
                         flow.decoded.mnemonic == ZYDIS_MNEMONIC_POP ||
                         (spot.kind == SPOT_X87 && best.source.kind == SPOT_X87);
    return best;
}

static void read_zeros(void *context, struct spot spot, void *bytes) {
    (void)context;
    memset(bytes, 0, spot.size);
}

bool dataflow_may_write(const struct instruction *instruction, struct spot spot) {
    struct tracefmt_registers registers = {.general[RAX] = UINT64_MAX};
    struct machine machine = {&registers, read_zeros, NULL};
    struct dataflow flow;
    take_apart(&flow, instruction, &machine);
    for (size_t i = 0; i < flow.decoded.operand_count; i++)
        if (writes(&flow.operands[i]) && is_in_same_file(flow.spots[i], spot))
            return true;
    return dataflow_derive(instruction, &machine, spot).kind != DERIVED_NOT;
}

/* ---- For people ---- */

static unsigned count_real_bytes(const ZydisDecodedOperand *operand) {
    bool is_real = operand->element_type == ZYDIS_ELEMENT_TYPE_FLOAT32 ||
                   operand->element_type == ZYDIS_ELEMENT_TYPE_FLOAT64 ||
                   operand->element_type == ZYDIS_ELEMENT_TYPE_FLOAT80;
    return is_real ? operand->element_size / 8 : 0;
}

static size_t add_input(struct dataflow_input *inputs, size_t count, struct dataflow_input input) {
    for (size_t i = 0; i < count; i++)
        if (spot_starts_with(inputs[i].spot, input.spot))
            return count;
    if (input.spot.kind == SPOT_OTHER || count == MOST_DATAFLOW_INPUTS)
        return count;
    inputs[count] = input;
    return count + 1;
}

size_t dataflow_list_inputs(const struct instruction *instruction, const struct machine *machine,
                            struct dataflow_input inputs[MOST_DATAFLOW_INPUTS]) {
    struct dataflow flow;
    size_t count = 0;
    take_apart(&flow, instruction, machine);
    for (size_t i = 0; i < flow.decoded.operand_count; i++) {
        const ZydisDecodedOperand *operand = &flow.operands[i];
        struct dataflow_input input = {flow.spots[i], .real_bytes = count_real_bytes(operand)};
        bool is_register = operand->type == ZYDIS_OPERAND_TYPE_REGISTER;
        input.name = is_register ? ZydisRegisterGetString(operand->reg.value) : NULL;
        input.spot.size = MIN(input.spot.size, operand->size / 8U);
        if ((operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ) &&
            operand->encoding != ZYDIS_OPERAND_ENCODING_MASK)
            count = add_input(inputs, count, input);
        if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
            continue;
        const ZydisRegister parts[] = {operand->mem.base, operand->mem.index};
        bool is_sum = operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN;
        for (size_t part = 0; part < ARRAY_LENGTH(parts) && (is_sum || parts[1]); part++) {
            input =
                (struct dataflow_input){spot_of_register(parts[part]),
                                        ZydisRegisterGetString(parts[part]), .is_index = !is_sum};
            count = add_input(inputs, count, input);
        }
    }
    return count;
}

char *dataflow_disassemble(const struct instruction *instruction) {
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisFormatter formatter;
    char text[256] = "?";
    ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_ATT);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, false);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
                              ZYDIS_PADDING_DISABLED);
    if (ZYAN_SUCCESS(ZydisDecoderDecodeFull(zydis_decoder(), instruction->bytes,
                                            instruction->length, &decoded, operands)))
        ZydisFormatterFormatInstruction(&formatter, &decoded, operands,
                                        decoded.operand_count_visible, text, sizeof text,
                                        instruction->pc, NULL);
    return alloc_printf("%s", text);
}
