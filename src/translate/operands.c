#include "translate/operands.h"

#include <sys/param.h>

#include "base/alloc.h"
#include "base/vec.h"
#include "tracee/registers.h"
#include "translate/zydis.h"

struct operands {
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand items[ZYDIS_MAX_OPERAND_COUNT];
    int count;
};

static void decode(const struct instruction *instruction, struct operands *operands) {
    ZyanStatus status =
        ZydisDecoderDecodeFull(zydis_decoder(), instruction->bytes, instruction->length,
                               &operands->decoded, operands->items);
    operands->count = ZYAN_SUCCESS(status) ? operands->decoded.operand_count : 0;
}

/* The number of the general register that `name` is part of, or -1. */
static int general_number(ZydisRegister name) {
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    return ZydisRegisterGetClass(whole) == ZYDIS_REGCLASS_GPR64 ? (int)whole - ZYDIS_REGISTER_RAX
                                                                : -1;
}

static unsigned general_bit(ZydisRegister name) {
    int number = general_number(name);
    return number < 0 ? 0 : 1U << number;
}

/* Zydis's word is not enough: bsf, for one, leaves its destination alone if the source is zero. */
static bool replaces_destination(const ZydisDecodedInstruction *decoded,
                                 const ZydisDecodedOperand *first) {
    ZydisInstructionCategory category = decoded->meta.category;
    ZydisMnemonic mnemonic = decoded->mnemonic;
    return first->actions == ZYDIS_OPERAND_ACTION_WRITE && first->size >= 32 &&
           (category == ZYDIS_CATEGORY_DATAXFER || category == ZYDIS_CATEGORY_POP ||
            category == ZYDIS_CATEGORY_BMI2 || category == ZYDIS_CATEGORY_KMASK ||
            mnemonic == ZYDIS_MNEMONIC_LEA || mnemonic == ZYDIS_MNEMONIC_IMUL ||
            mnemonic == ZYDIS_MNEMONIC_PMOVMSKB || mnemonic == ZYDIS_MNEMONIC_VPMOVMSKB);
}

static bool zeroes_register(const ZydisDecodedInstruction *decoded,
                            const ZydisDecodedOperand *operands) {
    return decoded->mnemonic == ZYDIS_MNEMONIC_XOR && decoded->raw.modrm.mod == 3 &&
           operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER && operands[0].size >= 32 &&
           operands[0].reg.value == operands[1].reg.value;
}

void operands_describe_use(struct instruction *instruction, const ZydisDecoderContext *context,
                           const ZydisDecodedInstruction *decoded) {
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    if (instruction->kind == INSTRUCTION_NOP)
        return;
    /* With no memory operand, that opcode has the calls of hypervisors and enclaves, which may
     * use any register. */
    if ((decoded->opcode_map == ZYDIS_OPCODE_MAP_0F && decoded->opcode == 1 &&
         decoded->raw.modrm.mod == 3) ||
        !ZYAN_SUCCESS(ZydisDecoderDecodeOperands(zydis_decoder(), context, decoded, operands,
                                                 decoded->operand_count))) {
        instruction->reads = instruction->writes = UINT16_MAX;
        return;
    }
    if (zeroes_register(decoded, operands)) {
        instruction->writes = general_bit(operands->reg.value);
        return;
    }
    for (int i = 0; i < decoded->operand_count; i++) {
        const ZydisDecodedOperand *operand = &operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
            instruction->reads |= general_bit(operand->mem.base) | general_bit(operand->mem.index);
        if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER)
            continue;
        if (i > 0 || !replaces_destination(decoded, operands))
            instruction->reads |= general_bit(operand->reg.value);
        if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            instruction->writes |= general_bit(operand->reg.value);
    }
}

static bool picks_bit(const struct operands *operands) {
    ZydisMnemonic name = operands->decoded.mnemonic;
    return (name == ZYDIS_MNEMONIC_BT || name == ZYDIS_MNEMONIC_BTC || name == ZYDIS_MNEMONIC_BTR ||
            name == ZYDIS_MNEMONIC_BTS) &&
           operands->items[1].type == ZYDIS_OPERAND_TYPE_REGISTER;
}

static bool is_masked(const ZydisDecodedInstruction *decoded) {
    static const ZydisMnemonic by_vector[] = {ZYDIS_MNEMONIC_MASKMOVQ,    ZYDIS_MNEMONIC_MASKMOVDQU,
                                              ZYDIS_MNEMONIC_VMASKMOVDQU, ZYDIS_MNEMONIC_VMASKMOVPS,
                                              ZYDIS_MNEMONIC_VMASKMOVPD,  ZYDIS_MNEMONIC_VPMASKMOVD,
                                              ZYDIS_MNEMONIC_VPMASKMOVQ};
    for (size_t i = 0; i < ARRAY_LENGTH(by_vector); i++)
        if (decoded->mnemonic == by_vector[i])
            return true;
    return decoded->avx.mask.reg > ZYDIS_REGISTER_K0 && decoded->avx.mask.reg <= ZYDIS_REGISTER_K7;
}

static void describe_footprint(struct memory_access *access, const struct operands *operands,
                               const ZydisDecodedOperand *operand) {
    enum { LARGEST_SAVE = 11 << 10, TILE_ROWS = 16, TILE_ROW_BYTES = 64, XLAT_BYTES = 256 };
    const ZydisDecodedInstruction *decoded = &operands->decoded;
    ZydisInstructionCategory category = decoded->meta.category;
    access->span = access->size;
    access->pieces = 1;
    access->is_partial = is_masked(decoded);
    if (category == ZYDIS_CATEGORY_PREFETCH || category == ZYDIS_CATEGORY_PREFETCHWT1) {
        access->span = 0;
    } else if (category == ZYDIS_CATEGORY_XSAVE || category == ZYDIS_CATEGORY_XSAVEOPT) {
        access->span = access->writes ? LARGEST_SAVE : access->size;
        access->is_partial = true;
    } else if (decoded->mnemonic == ZYDIS_MNEMONIC_XLAT) {
        access->span = XLAT_BYTES;
    } else if (category == ZYDIS_CATEGORY_AMX_TILE && decoded->operand_count_visible == 2) {
        access->span = TILE_ROW_BYTES;
        access->pieces = TILE_ROWS;
        access->is_tile = access->is_partial = true;
    } else if (access->is_scattered) {
        access->selector = (uint8_t)ZydisRegisterGetId(operand->mem.index);
        access->index_bytes = decoded->opcode & 1 ? sizeof(uint64_t) : sizeof(uint32_t);
        access->pieces = decoded->avx.vector_length / 8 / MAX(access->index_bytes, access->size);
    } else if (picks_bit(operands)) {
        access->selector = general_number(operands->items[1].reg.value);
        access->picks_bit = true;
    }
}

static struct memory_access describe_access(const struct instruction *instruction,
                                            const struct operands *operands,
                                            const ZydisDecodedOperand *operand) {
    const ZydisDecodedInstruction *decoded = &operands->decoded;
    const ZydisDecodedOperandMem *memory = &operand->mem;
    struct memory_access access = {
        .displacement =
            memory->base == ZYDIS_REGISTER_RIP ? (int64_t)instruction->target : memory->disp.value,
        .base = (int8_t)general_number(memory->base),
        .index = (int8_t)general_number(memory->index),
        .scale = memory->scale,
        .segment = memory->segment == ZYDIS_REGISTER_FS   ? SEGMENT_FS
                   : memory->segment == ZYDIS_REGISTER_GS ? SEGMENT_GS
                                                          : SEGMENT_NONE,
        .size = operand->size / 8,
        .reads = operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ,
        .writes = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE,
        .is_exchange = decoded->mnemonic == ZYDIS_MNEMONIC_XCHG,
        .is_scattered = memory->type == ZYDIS_MEMOP_TYPE_VSIB,
    };
    bool is_stack = access.base == RSP && operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN;
    access.displacement -= is_stack && access.writes ? access.size : 0;
    if (decoded->mnemonic == ZYDIS_MNEMONIC_POP && access.base == RSP && !is_stack)
        access.displacement += access.size;
    access.is_short = instruction->short_address && !is_stack;
    access.is_locked = access.is_exchange || (decoded->attributes & ZYDIS_ATTRIB_HAS_LOCK);
    describe_footprint(&access, operands, operand);
    return access;
}

void operands_find_accesses(const struct instruction *instruction,
                            struct memory_accesses *accesses) {
    struct operands operands;
    decode(instruction, &operands);
    accesses->count = 0;
    vec_each (operand, &operands)
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
            operand->mem.type != ZYDIS_MEMOP_TYPE_AGEN && instruction->kind != INSTRUCTION_NOP &&
            accesses->count < ARRAY_LENGTH(accesses->items))
            accesses->items[accesses->count++] = describe_access(instruction, &operands, operand);
}

bool operands_can_move(const struct instruction *instruction, struct memory_access *access) {
    struct memory_accesses accesses;
    struct operands operands;
    operands_find_accesses(instruction, &accesses);
    if (instruction->kind != INSTRUCTION_PLAIN || !instruction->modrm || accesses.count != 1)
        return false;
    decode(instruction, &operands);
    *access = accesses.items[0];
    ZydisMnemonic name = operands.decoded.mnemonic;
    ZydisInstructionCategory category = operands.decoded.meta.category;
    bool is_wide_atomic = access->size == 16 && access->reads &&
                          (name == ZYDIS_MNEMONIC_MOVDQA || name == ZYDIS_MNEMONIC_VMOVDQA);
    bool is_x87 =
        (instruction->bytes[instruction->modrm - 1] & 0xf8) == 0xd8 &&
        operands.decoded.opcode_map == ZYDIS_OPCODE_MAP_DEFAULT; /* It notes the address. */
    return access->size && access->reads != access->writes && !access->is_scattered &&
           !access->is_short && access->segment == SEGMENT_NONE && !is_wide_atomic && !is_x87 &&
           instruction->bytes[instruction->modrm] < 0xc0 && category != ZYDIS_CATEGORY_BITBYTE &&
           category != ZYDIS_CATEGORY_AMX_TILE && category != ZYDIS_CATEGORY_PREFETCH;
}

/* If there is none, it returns one of no size, at 0. */
static struct memory_access find_first(const struct instruction *instruction, bool must_write) {
    struct memory_accesses accesses;
    operands_find_accesses(instruction, &accesses);
    vec_each (access, &accesses)
        if (access->writes || !must_write)
            return *access;
    return (struct memory_access){.base = -1, .index = -1};
}

tracee_address access_address(struct memory_access access,
                              const struct tracefmt_registers *registers) {
    const uint64_t *general = registers->general;
    uint64_t bases[] = {[SEGMENT_FS] = registers->fs_base, [SEGMENT_GS] = registers->gs_base};
    uint64_t offset = access.displacement + (access.base < 0 ? 0 : general[access.base]) +
                      (access.index < 0 ? 0 : general[access.index] * access.scale);
    return bases[access.segment] + (access.is_short ? (uint32_t)offset : offset);
}

bool operands_store(const struct instruction *instruction, bool ignore_stack) {
    struct memory_access store = find_first(instruction, true);
    return store.writes && !(ignore_stack && store.base == RSP);
}

size_t operands_written(const struct instruction *instruction,
                        const struct tracefmt_registers *registers, tracee_address *address) {
    struct memory_access store = find_first(instruction, true);
    *address = access_address(store, registers);
    return store.size;
}

tracee_address operands_address(const struct instruction *instruction,
                                const struct tracefmt_registers *registers) {
    return access_address(find_first(instruction, false), registers);
}

int operands_destination(const struct instruction *instruction, unsigned *bits) {
    struct operands operands;
    decode(instruction, &operands);
    *bits = operands.items[0].size;
    return general_number(operands.items[0].reg.value);
}

int operands_move_condition(const struct instruction *instruction) {
    struct operands operands;
    decode(instruction, &operands);
    return operands.count > 0 && operands.decoded.meta.category == ZYDIS_CATEGORY_CMOV
               ? operands.decoded.opcode & 0xf
               : -1;
}

bool operands_condition_holds(int condition, uint64_t flags) {
    bool carry = flags & 1, parity = flags >> 2 & 1, zero = flags >> 6 & 1;
    bool sign = flags >> 7 & 1, overflow = flags >> 11 & 1;
    const bool holds[] = {overflow,
                          carry,
                          zero,
                          carry || zero,
                          sign,
                          parity,
                          sign != overflow,
                          zero || sign != overflow};
    return holds[condition / 2] != condition % 2;
}

bool operands_outcome_is_unused(tracee_address address,
                                void (*fetch)(void *context, tracee_address, struct instruction *),
                                void *context) {
    enum { MOST_INSTRUCTIONS = 12 };
    struct instruction next;
    struct operands operands;
    fetch(context, address, &next);
    decode(&next, &operands);
    ZydisMnemonic name = operands.count > 0 ? operands.decoded.mnemonic : ZYDIS_MNEMONIC_INVALID;
    if (name != ZYDIS_MNEMONIC_ADD && name != ZYDIS_MNEMONIC_INC && name != ZYDIS_MNEMONIC_SUB &&
        name != ZYDIS_MNEMONIC_DEC && name != ZYDIS_MNEMONIC_OR && name != ZYDIS_MNEMONIC_AND)
        return false;
    for (int i = 0; i < MOST_INSTRUCTIONS; i++) {
        fetch(context, instruction_end(&next), &next);
        if (next.kind == INSTRUCTION_JUMP)
            fetch(context, next.target, &next);
        decode(&next, &operands);
        if (operands.count == 0 && next.kind != INSTRUCTION_NOP)
            return false;
        if (next.kind != INSTRUCTION_NOP && operands.decoded.cpu_flags->tested)
            return name == ZYDIS_MNEMONIC_INC && (operands.decoded.mnemonic == ZYDIS_MNEMONIC_JLE ||
                                                  operands.decoded.mnemonic == ZYDIS_MNEMONIC_JNLE);
        if (next.replaces_flags || next.only_compares || instruction_is_call(&next) ||
            next.kind == INSTRUCTION_RETURN)
            return true;
        if (instruction_ends_block(&next))
            return false;
    }
    return false;
}
