#include "translate/operands.h"

#include "translate/zydis.h"

struct operands {
    ZydisDecodedOperand items[ZYDIS_MAX_OPERAND_COUNT];
    int count;
};

static void decode(const struct instruction *instruction, struct operands *operands) {
    ZydisDecodedInstruction decoded;
    ZyanStatus status = ZydisDecoderDecodeFull(zydis_decoder(), instruction->bytes,
                                               instruction->length, &decoded, operands->items);
    operands->count = ZYAN_SUCCESS(status) ? decoded.operand_count : 0;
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

static const ZydisDecodedOperand *find_store(const struct operands *operands) {
    for (int i = 0; i < operands->count; i++)
        if (operands->items[i].type == ZYDIS_OPERAND_TYPE_MEMORY &&
            (operands->items[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            return &operands->items[i];
    return NULL;
}

bool operands_store(const struct instruction *instruction, bool ignore_stack) {
    struct operands operands;
    decode(instruction, &operands);
    const ZydisDecodedOperand *store = find_store(&operands);
    return store && !(ignore_stack && store->mem.base == ZYDIS_REGISTER_RSP);
}

static uint64_t value_of(ZydisRegister name, const struct tracefmt_registers *registers) {
    int number = general_number(name);
    return number < 0 ? 0 : registers->general[number];
}

static uint64_t address_of(const ZydisDecodedOperand *operand,
                           const struct instruction *instruction,
                           const struct tracefmt_registers *registers) {
    uint64_t address = value_of(operand->mem.base, registers) + operand->mem.disp.value +
                       value_of(operand->mem.index, registers) * operand->mem.scale;
    if (operand->mem.base == ZYDIS_REGISTER_RIP)
        address = instruction->target;
    if (operand->mem.base == ZYDIS_REGISTER_RSP &&
        operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN)
        address -= operand->size / 8; /* A push. */
    else if (instruction->short_address)
        address = (uint32_t)address;
    if (operand->mem.segment == ZYDIS_REGISTER_FS)
        address += registers->fs_base;
    if (operand->mem.segment == ZYDIS_REGISTER_GS)
        address += registers->gs_base;
    return address;
}

size_t operands_written(const struct instruction *instruction,
                        const struct tracefmt_registers *registers, uint64_t *address) {
    struct operands operands;
    decode(instruction, &operands);
    const ZydisDecodedOperand *store = find_store(&operands);
    if (!store)
        return 0;
    *address = address_of(store, instruction, registers);
    return store->size / 8;
}

uint64_t operands_accessed(const struct instruction *instruction,
                           const struct tracefmt_registers *registers) {
    struct operands operands;
    decode(instruction, &operands);
    for (int i = 0; i < operands.count; i++)
        if (operands.items[i].type == ZYDIS_OPERAND_TYPE_MEMORY && operands.items[i].actions)
            return address_of(&operands.items[i], instruction, registers);
    return 0;
}

uint64_t operands_address(const struct instruction *instruction,
                          const struct tracefmt_registers *registers) {
    struct operands operands;
    decode(instruction, &operands);
    return address_of(&operands.items[0], instruction, registers);
}

int operands_destination(const struct instruction *instruction, unsigned *bits) {
    struct operands operands;
    decode(instruction, &operands);
    *bits = operands.items[0].size;
    return general_number(operands.items[0].reg.value);
}
