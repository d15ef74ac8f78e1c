#include "translate/decode.h"

#include <string.h>

#include "translate/zydis.h"

enum { REPLACES_FLAGS = 1, ONLY_COMPARES = 2, PUSHES_FLAGS = 4, POPS_FLAGS = 8 };

struct mnemonic_row {
    uint8_t kind, detail, traits;
};

#define INTERCEPT(name) [ZYDIS_MNEMONIC_##name] = {INSTRUCTION_INTERCEPTED, TRACEFMT_##name, 0}
#define SAVE(name, form) [ZYDIS_MNEMONIC_##name] = {INSTRUCTION_SAVE_STATE, form, 0}
#define KIND(name, kind) [ZYDIS_MNEMONIC_##name] = {kind, 0, 0}
#define PLAIN(name, traits) [ZYDIS_MNEMONIC_##name] = {INSTRUCTION_PLAIN, 0, traits}

// clang-format off
static const struct mnemonic_row mnemonics[ZYDIS_MNEMONIC_MAX_VALUE + 1] = {
    INTERCEPT(RDTSC), INTERCEPT(RDTSCP), INTERCEPT(CPUID), INTERCEPT(RDRAND), INTERCEPT(RDSEED),
    INTERCEPT(RDPID), INTERCEPT(LSL), INTERCEPT(XGETBV),

    SAVE(XSAVE, SAVE_XSAVE), SAVE(XSAVE64, SAVE_XSAVE),
    SAVE(XSAVEOPT, SAVE_XSAVE), SAVE(XSAVEOPT64, SAVE_XSAVE),
    SAVE(XSAVEC, SAVE_XSAVEC), SAVE(XSAVEC64, SAVE_XSAVEC),
    SAVE(XRSTOR, SAVE_XRSTOR), SAVE(XRSTOR64, SAVE_XRSTOR),
    SAVE(FXSAVE, SAVE_FXSAVE), SAVE(FXSAVE64, SAVE_FXSAVE),
    SAVE(FNSTENV, SAVE_X87_ENVIRONMENT), SAVE(FNSAVE, SAVE_X87_ENVIRONMENT),

    KIND(PAUSE, INSTRUCTION_NOP), KIND(NOP, INSTRUCTION_NOP), KIND(ENDBR64, INSTRUCTION_NOP),
    KIND(JMP, INSTRUCTION_JUMP), KIND(CALL, INSTRUCTION_CALL), KIND(RET, INSTRUCTION_RETURN),
    KIND(LOOP, INSTRUCTION_COUNT_BRANCH), KIND(LOOPE, INSTRUCTION_COUNT_BRANCH),
    KIND(LOOPNE, INSTRUCTION_COUNT_BRANCH), KIND(JRCXZ, INSTRUCTION_COUNT_BRANCH),
    KIND(JECXZ, INSTRUCTION_COUNT_BRANCH), KIND(SYSCALL, INSTRUCTION_SYSCALL),
    KIND(INT, INSTRUCTION_UNUSUAL), KIND(INT1, INSTRUCTION_UNUSUAL),
    KIND(INT3, INSTRUCTION_UNUSUAL), KIND(UD0, INSTRUCTION_UNUSUAL),
    KIND(UD1, INSTRUCTION_UNUSUAL), KIND(UD2, INSTRUCTION_UNUSUAL),
    KIND(HLT, INSTRUCTION_UNUSUAL), KIND(IRET, INSTRUCTION_UNUSUAL),
    KIND(IRETD, INSTRUCTION_UNUSUAL), [ZYDIS_MNEMONIC_IRETQ] = {INSTRUCTION_UNUSUAL, 0, POPS_FLAGS},
    KIND(SYSENTER, INSTRUCTION_UNUSUAL), KIND(XBEGIN, INSTRUCTION_UNUSUAL),
    /* The runtime hashes the bases as the supervisor last saw them. */
    KIND(WRFSBASE, INSTRUCTION_UNUSUAL), KIND(WRGSBASE, INSTRUCTION_UNUSUAL),

    PLAIN(ADD, REPLACES_FLAGS), PLAIN(SUB, REPLACES_FLAGS), PLAIN(AND, REPLACES_FLAGS),
    PLAIN(OR, REPLACES_FLAGS), PLAIN(XOR, REPLACES_FLAGS), PLAIN(NEG, REPLACES_FLAGS),
    PLAIN(CMP, REPLACES_FLAGS | ONLY_COMPARES), PLAIN(TEST, REPLACES_FLAGS | ONLY_COMPARES),
    PLAIN(COMISS, ONLY_COMPARES), PLAIN(COMISD, ONLY_COMPARES),
    PLAIN(UCOMISS, ONLY_COMPARES), PLAIN(UCOMISD, ONLY_COMPARES),
    PLAIN(VCOMISS, ONLY_COMPARES), PLAIN(VCOMISD, ONLY_COMPARES),
    PLAIN(VUCOMISS, ONLY_COMPARES), PLAIN(VUCOMISD, ONLY_COMPARES),
    PLAIN(PTEST, ONLY_COMPARES), PLAIN(VPTEST, ONLY_COMPARES),
    PLAIN(PUSHF, PUSHES_FLAGS), PLAIN(PUSHFQ, PUSHES_FLAGS),
    PLAIN(POPF, POPS_FLAGS), PLAIN(POPFQ, POPS_FLAGS),
};
// clang-format on

const ZydisDecoder *zydis_decoder(void) {
    static _Thread_local ZydisDecoder decoder;
    if (!decoder.stack_width)
        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return &decoder;
}

static bool has_memory_operand(const ZydisDecodedInstruction *decoded) {
    return (decoded->attributes & ZYDIS_ATTRIB_HAS_MODRM) && decoded->raw.modrm.mod != 3;
}

static void describe_operand(struct instruction *instruction,
                             const ZydisDecodedInstruction *decoded) {
    if (!(decoded->attributes & ZYDIS_ATTRIB_HAS_MODRM))
        return;
    const ZydisDecodedInstructionRaw *raw = &decoded->raw;
    instruction->modrm = raw->modrm.offset;
    if (decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_VEX) {
        instruction->high_base = !raw->vex.B;
    } else if (decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX) {
        instruction->high_base = !raw->evex.B;
    } else if (decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_XOP) {
        instruction->high_base = !raw->xop.B;
    } else if (decoded->attributes & ZYDIS_ATTRIB_HAS_REX) {
        instruction->high_base = raw->rex.B;
        instruction->high_index = raw->rex.X;
        instruction->wide = raw->rex.W;
    }
    if (decoded->attributes & ZYDIS_ATTRIB_HAS_SEGMENT_FS)
        instruction->segment_prefix = 0x64;
    if (decoded->attributes & ZYDIS_ATTRIB_HAS_SEGMENT_GS)
        instruction->segment_prefix = 0x65;
    /* A move to or from a control or debug register ignores `mod`, and has no displacement. */
    instruction->rip_relative = raw->modrm.mod == 0 && raw->modrm.rm == 5 && raw->disp.size > 0;
    if (instruction->rip_relative)
        instruction->target = instruction_end(instruction) + raw->disp.value;
}

static void describe_branch(struct instruction *instruction,
                            const ZydisDecodedInstruction *decoded) {
    if (decoded->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR) {
        instruction->kind = INSTRUCTION_UNUSUAL;
    } else if (instruction->kind == INSTRUCTION_RETURN) {
        instruction->popped = decoded->raw.imm[0].value.u;
    } else if (instruction->modrm) {
        instruction->kind = instruction->kind == INSTRUCTION_CALL ? INSTRUCTION_INDIRECT_CALL
                                                                  : INSTRUCTION_INDIRECT_JUMP;
    } else {
        instruction->opcode = decoded->opcode;
        instruction->target = instruction_end(instruction) + decoded->raw.imm[0].value.s;
    }
}

/* Forms that no compiler emits, and that translation would have to treat apart. */
static bool is_exotic(const struct instruction *instruction,
                      const ZydisDecodedInstruction *decoded) {
    if (instruction->kind == INSTRUCTION_SAVE_STATE)
        return instruction->segment_prefix || decoded->operand_width == 16;
    return instruction->rip_relative && instruction->short_address;
}

void instruction_decode(struct instruction *instruction, tracee_address pc, const uint8_t *bytes,
                        size_t size) {
    ZydisDecoderContext context;
    ZydisDecodedInstruction decoded;
    *instruction = (struct instruction){.pc = pc, .kind = INSTRUCTION_UNUSUAL};
    if (!ZYAN_SUCCESS(
            ZydisDecoderDecodeInstruction(zydis_decoder(), &context, bytes, size, &decoded)))
        return;
    const struct mnemonic_row *row = &mnemonics[decoded.mnemonic];
    instruction->length = decoded.length;
    memcpy(instruction->bytes, bytes, decoded.length);
    instruction->kind = row->kind;
    instruction->short_address = decoded.address_width != 64;
    instruction->replaces_flags = (row->traits & REPLACES_FLAGS) && !has_memory_operand(&decoded);
    instruction->only_compares = (row->traits & ONLY_COMPARES) != 0;
    instruction->pops_flags = (row->traits & POPS_FLAGS) != 0;
    instruction->pushes_flags = (row->traits & PUSHES_FLAGS) != 0;
    instruction->repeats = (decoded.attributes & (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE |
                                                  ZYDIS_ATTRIB_HAS_REPNE)) != 0;
    instruction->variances = variance_of(&decoded);
    instruction->features = features_of(&decoded, instruction->variances);
    describe_operand(instruction, &decoded);
    operands_describe_use(instruction, &context, &decoded);

    if (row->kind == INSTRUCTION_PLAIN && decoded.meta.category == ZYDIS_CATEGORY_COND_BR &&
        decoded.raw.imm[0].is_relative)
        instruction->kind = INSTRUCTION_BRANCH;
    if (instruction->kind >= INSTRUCTION_BRANCH && instruction->kind <= INSTRUCTION_RETURN) {
        describe_branch(instruction, &decoded);
    } else if (row->kind == INSTRUCTION_INTERCEPTED) {
        instruction->intercepted = row->detail;
    } else if (row->kind == INSTRUCTION_SAVE_STATE) {
        instruction->save = row->detail;
    } else if (decoded.mnemonic == ZYDIS_MNEMONIC_INT && decoded.raw.imm[0].value.u == 0x80) {
        instruction->kind = INSTRUCTION_LEGACY_CALL;
    }
    if (is_exotic(instruction, &decoded))
        instruction->kind = INSTRUCTION_UNUSUAL;
}

/* Linux traps a load of AMX state that is marked as in use, and answers with SIGILL. */
uint32_t instruction_marked_states(const struct instruction *instruction) {
    enum { AMX = 3 << 17, UP_TO_PKRU = 0x3ff };
    if (instruction->variances & VARIANCE_ALL_IN_USE)
        return UINT32_MAX;
    if (!(instruction->variances & VARIANCE_COMPONENTS) || instruction->save == SAVE_XRSTOR)
        return 0;
    return instruction->save == SAVE_XSAVEC ? UP_TO_PKRU : ~AMX;
}

struct save_pointers instruction_save_pointers(const struct instruction *instruction) {
    return instruction->save == SAVE_X87_ENVIRONMENT ? (struct save_pointers){12, 14}
                                                     : (struct save_pointers){6, 18};
}
