#include "translate/variance.h"

#include <string.h>

#include "base/alloc.h"
#include "translate/decode.h"
#include "translate/zydis.h"

enum { ABOVE_ALL_LEVELS, IN_V2, IN_V3, IN_V4 };
enum {
    IN_USE = VARIANCE_COMPONENTS | VARIANCE_ALL_IN_USE,
    TRANSLATABLE = IN_USE | VARIANCE_RESERVED_BYTES | VARIANCE_UNSEEN_TRAP_FLAG,
};

#define V2(name) [ZYDIS_ISA_EXT_##name] = IN_V2
#define V3(name) [ZYDIS_ISA_EXT_##name] = IN_V3
#define VARIES(name, variances) [ZYDIS_MNEMONIC_##name] = (variances)
#define APPROXIMATE(name) VARIES(name, VARIANCE_APPROXIMATE)

/* By extension, since Zydis splits an extension into more ISA sets from one version to the next. */
// clang-format off
static const uint8_t levels[ZYDIS_ISA_EXT_MAX_VALUE + 1] = {
    V2(BASE), V2(LONGMODE), V2(X87), V2(MMX), V2(PAUSE), V2(CLFSH),
    V2(SSE), V2(SSE2), V2(SSE3), V2(SSSE3), V2(SSE4),
    /* These do nothing on a CPU that lacks them, and no more in a recording. */
    V2(AMD3DNOW_PREFETCH), V2(CET), V2(MPX), V2(CLDEMOTE),
    /* Replay takes their results from the trace. */
    V2(RDTSCP), V2(RDRAND), V2(RDSEED), V2(RDPID),

    V3(AVX), V3(AVX2), V3(AVX2GATHER), V3(BMI1), V3(BMI2), V3(F16C), V3(FMA), V3(LZCNT), V3(MOVBE),
    V3(XSAVE),
};

static const uint16_t by_mnemonic[ZYDIS_MNEMONIC_MAX_VALUE + 1] = {
    APPROXIMATE(RCPPS), APPROXIMATE(RCPSS), APPROXIMATE(RSQRTPS), APPROXIMATE(RSQRTSS),
    APPROXIMATE(VRCPPS), APPROXIMATE(VRCPSS), APPROXIMATE(VRSQRTPS), APPROXIMATE(VRSQRTSS),
    APPROXIMATE(VRCP14PS), APPROXIMATE(VRCP14SS), APPROXIMATE(VRCP14PD), APPROXIMATE(VRCP14SD),
    APPROXIMATE(VRSQRT14PS), APPROXIMATE(VRSQRT14SS),
    APPROXIMATE(VRSQRT14PD), APPROXIMATE(VRSQRT14SD),
    APPROXIMATE(FSIN), APPROXIMATE(FCOS), APPROXIMATE(FSINCOS), APPROXIMATE(FPTAN),
    APPROXIMATE(FPATAN), APPROXIMATE(F2XM1), APPROXIMATE(FYL2X), APPROXIMATE(FYL2XP1),
    /* How far one pass reduces its operand is up to the CPU. */
    APPROXIMATE(FPREM), APPROXIMATE(FPREM1),

    VARIES(XSAVE, IN_USE | VARIANCE_STATE_LAYOUT | VARIANCE_RESERVED_BYTES),
    VARIES(XSAVE64, IN_USE | VARIANCE_STATE_LAYOUT | VARIANCE_RESERVED_BYTES),
    VARIES(XSAVEOPT, IN_USE | VARIANCE_STATE_LAYOUT),
    VARIES(XSAVEOPT64, IN_USE | VARIANCE_STATE_LAYOUT),
    VARIES(XSAVEC, VARIANCE_COMPONENTS | VARIANCE_STATE_LAYOUT),
    VARIES(XSAVEC64, VARIANCE_COMPONENTS | VARIANCE_STATE_LAYOUT),
    VARIES(XRSTOR, VARIANCE_COMPONENTS | VARIANCE_STATE_LAYOUT),
    VARIES(XRSTOR64, VARIANCE_COMPONENTS | VARIANCE_STATE_LAYOUT),
    VARIES(FXSAVE, VARIANCE_STATE_LAYOUT | VARIANCE_RESERVED_BYTES),
    VARIES(FXSAVE64, VARIANCE_STATE_LAYOUT | VARIANCE_RESERVED_BYTES),
    VARIES(XGETBV, VARIANCE_XCR0),
    VARIES(POPF, VARIANCE_UNSEEN_TRAP_FLAG), VARIES(POPFQ, VARIANCE_UNSEEN_TRAP_FLAG),
};
// clang-format on

/* AVX-512 is one extension, whose sets are named after their features and then their sizes. */
static unsigned level_of(const ZydisDecodedInstructionMeta *meta) {
    static const char *const in_v4[] = {"AVX512F_", "AVX512BW_", "AVX512CD_", "AVX512DQ_"};
    if (levels[meta->isa_ext])
        return levels[meta->isa_ext];
    const char *set = ZydisISASetGetString(meta->isa_set);
    for (size_t i = 0; i < ARRAY_LENGTH(in_v4); i++)
        if (strncmp(set, in_v4[i], strlen(in_v4[i])) == 0)
            return IN_V4;
    return ABOVE_ALL_LEVELS;
}

unsigned variance_of(const ZydisDecodedInstruction *decoded) {
    static const uint8_t needs[] = {
        [ABOVE_ALL_LEVELS] = VARIANCE_NEEDS_MORE,
        [IN_V3] = VARIANCE_NEEDS_V3,
        [IN_V4] = VARIANCE_NEEDS_V4,
    };
    if (decoded->mnemonic == ZYDIS_MNEMONIC_TZCNT)
        return VARIANCE_TRAILING_ZEROS;
    return needs[level_of(&decoded->meta)] | by_mnemonic[decoded->mnemonic];
}

void variance_restrict(struct instruction *instruction, unsigned variances) {
    instruction->variances &= variances;
    if (instruction->variances & ~TRANSLATABLE)
        instruction->kind = INSTRUCTION_UNUSUAL;
}

char *variance_describe(const struct instruction *instruction) {
    ZydisDecodedInstruction decoded = {0};
    ZydisDecoderDecodeInstruction(zydis_decoder(), NULL, instruction->bytes, instruction->length,
                                  &decoded);
    return alloc_printf("%s (%s)", ZydisMnemonicGetString(decoded.mnemonic),
                        ZydisISASetGetString(decoded.meta.isa_set));
}
