#include "translate/features.h"

#include <string.h>

#include "base/alloc.h"
#include "translate/variance.h"
#include "translate/zydis.h"

/* Zydis names an ISA set after its feature, and then its size. Sets that are not here run on no CPU
 * in user mode, or are like xsavec, which replay can do without. */
// clang-format off
static const struct {
    const char *part;
    uint8_t feature;
} sets[] = {
    {"AVX512BW", FEATURE_AVX512BW},     {"AVX512CD", FEATURE_AVX512CD},
    {"AVX512DQ", FEATURE_AVX512DQ},     {"_IFMA_", FEATURE_AVX512IFMA},
    {"_VBMI_", FEATURE_AVX512VBMI},     {"_VBMI2_", FEATURE_AVX512VBMI2},
    {"512_VNNI", FEATURE_AVX512VNNI},   {"AVX_VNNI", FEATURE_AVXVNNI},
    {"_BITALG", FEATURE_AVX512BITALG},  {"_VPOPCNTDQ", FEATURE_AVX512VPOPCNTDQ},
    {"512_FP16", FEATURE_AVX512FP16},   {"512_BF16", FEATURE_AVX512BF16},
    {"_VP2INTERSECT", FEATURE_AVX512VP2INTERSECT},
    {"VPCLMULQDQ", FEATURE_VPCLMULQDQ}, {"PCLMULQDQ", FEATURE_PCLMULQDQ},
    {"VAES", FEATURE_VAES},             {"AES", FEATURE_AES},
    {"SHA", FEATURE_SHA},               {"GFNI", FEATURE_GFNI},
    {"ADCX", FEATURE_ADX},              {"RDWRFSGS", FEATURE_FSGSBASE},
    {"CLFLUSHOPT", FEATURE_CLFLUSHOPT}, {"CLWB", FEATURE_CLWB},
    {"PKU", FEATURE_PKU},               {"SERIALIZE", FEATURE_SERIALIZE},
    {"AMX", FEATURE_AMX},               {"KEYLOCKER", FEATURE_KEYLOCKER},
    {"SSE4A", FEATURE_SSE4A},           {"XOP", FEATURE_XOP},
    {"FMA4", FEATURE_FMA4},             {"TBM", FEATURE_TBM},
    {"3DNOW", FEATURE_3DNOW},           {"CLZERO", FEATURE_CLZERO},
};
// clang-format on

static bool ends_with(const char *text, const char *end) {
    const char *found = strstr(text, end);
    return found && !found[strlen(end)];
}

static cpu_features features_of_set(ZydisISASet set) {
    const char *name = ZydisISASetGetString(set);
    cpu_features features = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(sets) && !features; i++)
        if (strstr(name, sets[i].part))
            features = (cpu_features)1 << sets[i].feature;
    if (!strstr(name, "AVX512"))
        return features;
    bool is_short = ends_with(name, "_128") || ends_with(name, "_256");
    return features | FEATURE(AVX512F) | (is_short ? FEATURE(AVX512VL) : 0);
}

cpu_features features_of(const ZydisDecodedInstruction *decoded, unsigned variances) {
    cpu_features features = variances & VARIANCE_APPROXIMATE ? FEATURE(APPROXIMATIONS) : 0;
    /* These sets mix features. */
    if (decoded->mnemonic == ZYDIS_MNEMONIC_VPCLMULQDQ &&
        decoded->meta.isa_set == ZYDIS_ISA_SET_AVX)
        return FEATURE(PCLMULQDQ);
    if (decoded->meta.isa_set == ZYDIS_ISA_SET_MOVDIR)
        return decoded->mnemonic == ZYDIS_MNEMONIC_MOVDIRI ? FEATURE(MOVDIRI) : FEATURE(MOVDIR64B);
    if (variances & (VARIANCE_NEEDS_V4 | VARIANCE_NEEDS_MORE))
        features |= features_of_set(decoded->meta.isa_set);
    return features;
}
