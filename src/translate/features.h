/* features.h: the CPU features that a program can use, and which of them an instruction does. */
#pragma once

#include <stdint.h>

/* Traces hold these numbers, so a new feature goes last. See docs/trace-format.md. */
// clang-format off
enum feature {
    FEATURE_SSE3, FEATURE_SSSE3, FEATURE_SSE4_1, FEATURE_SSE4_2, FEATURE_POPCNT, FEATURE_CX16,
    FEATURE_LAHF,

    FEATURE_AVX, FEATURE_AVX2, FEATURE_BMI1, FEATURE_BMI2, FEATURE_F16C, FEATURE_FMA, FEATURE_LZCNT,
    FEATURE_MOVBE, FEATURE_XSAVE, FEATURE_OSXSAVE,

    FEATURE_AVX512F, FEATURE_AVX512BW, FEATURE_AVX512CD, FEATURE_AVX512DQ, FEATURE_AVX512VL,

    FEATURE_PCLMULQDQ, FEATURE_AES, FEATURE_FSGSBASE, FEATURE_ADX, FEATURE_AVX512IFMA,
    FEATURE_CLFLUSHOPT, FEATURE_CLWB, FEATURE_SHA, FEATURE_AVX512VBMI, FEATURE_PKU,
    FEATURE_AVX512VBMI2, FEATURE_GFNI, FEATURE_VAES, FEATURE_VPCLMULQDQ, FEATURE_AVX512VNNI,
    FEATURE_AVX512BITALG, FEATURE_AVX512VPOPCNTDQ, FEATURE_SERIALIZE, FEATURE_AVX512FP16,
    FEATURE_AMX, FEATURE_AVXVNNI, FEATURE_AVX512BF16, FEATURE_SSE4A, FEATURE_XOP, FEATURE_FMA4,
    FEATURE_TBM, FEATURE_3DNOW, FEATURE_CLZERO, FEATURE_MOVDIRI, FEATURE_MOVDIR64B,
    FEATURE_AVX512VP2INTERSECT, FEATURE_KEYLOCKER,

    FEATURE_APPROXIMATIONS, /* Every CPU has them, but with results of its own. */
    FEATURES,
    FIRST_WATCHED_FEATURE = FEATURE_AVX512F, /* Those of x86-64-v3 are too common to watch. */
};
// clang-format on

typedef uint64_t cpu_features;
#define FEATURE(name) ((cpu_features)1 << FEATURE_##name)
#define UNWATCHED_FEATURES (((cpu_features)1 << FIRST_WATCHED_FEATURE) - 1)
_Static_assert(FEATURES <= 8 * sizeof(cpu_features), "each needs a bit");

struct ZydisDecodedInstruction_;

/* The watched features that it uses, given that it has those variances. */
cpu_features features_of(const struct ZydisDecodedInstruction_ *decoded, unsigned variances);
