#include "engine/cpu_features.h"

#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"

enum { EAX, EBX, ECX, EDX, WORDS };
enum { V2 = CPU_LEVEL_V2, V3 = CPU_LEVEL_V3, V4 = CPU_LEVEL_V4, MORE = CPU_LEVEL_NONE };
#define EXTENDED(number) (CPUID_EXTENDED + (number))
#define ALL UINT32_MAX

const char *const cpu_level_names[CPU_LEVELS] = {
    [CPU_LEVEL_NONE] = "x86-64",
    [CPU_LEVEL_V2] = "x86-64-v2",
    [CPU_LEVEL_V3] = "x86-64-v3",
    [CPU_LEVEL_V4] = "x86-64-v4",
};

struct feature_bit {
    const char *name;
    uint32_t leaf, subleaf;
    uint8_t word, bit, level;
};

// clang-format off
static const struct feature_bit hidden[] = {
    /* Their results cannot be repeated. */
    {"rdrand", 1, 0, ECX, 30, MORE},             {"hle", 7, 0, EBX, 4, MORE},
    {"rtm", 7, 0, EBX, 11, MORE},                {"rdseed", 7, 0, EBX, 18, MORE},
    {"waitpkg", 7, 0, ECX, 5, MORE},             {"rdpid", 7, 0, ECX, 22, MORE},
    {"xsaveopt", 0xd, 1, EAX, 0, MORE},          {"xgetbv1", 0xd, 1, EAX, 2, MORE},
    {"monitorx", EXTENDED(1), 0, ECX, 29, MORE}, {"rdpru", EXTENDED(8), 0, EBX, 4, MORE},
    /* Only AMD has these. A program that asks has another way to do the same. */
    {"sse4a", EXTENDED(1), 0, ECX, 6, MORE},     {"xop", EXTENDED(1), 0, ECX, 11, MORE},
    {"lwp", EXTENDED(1), 0, ECX, 15, MORE},      {"fma4", EXTENDED(1), 0, ECX, 16, MORE},
    {"tbm", EXTENDED(1), 0, ECX, 21, MORE},      {"3dnowext", EXTENDED(1), 0, EDX, 30, MORE},
    {"3dnow", EXTENDED(1), 0, EDX, 31, MORE},    {"clzero", EXTENDED(8), 0, EBX, 0, MORE},
    /* And only Intel these. */
    {"avx512pf", 7, 0, EBX, 26, MORE},           {"avx512er", 7, 0, EBX, 27, MORE},
    {"keylocker", 7, 0, ECX, 23, MORE},          {"avx5124vnniw", 7, 0, EDX, 2, MORE},
    {"avx5124fmaps", 7, 0, EDX, 3, MORE},        {"serialize", 7, 0, EDX, 14, MORE},
    {"tsxldtrk", 7, 0, EDX, 16, MORE},           {"amx-bf16", 7, 0, EDX, 22, MORE},
    {"amx-tile", 7, 0, EDX, 24, MORE},           {"amx-int8", 7, 0, EDX, 25, MORE},
    {"amx-fp16", 7, 1, EAX, 21, MORE},           {"amx-complex", 7, 1, EDX, 8, MORE},
    /* The decoder may not know these, and could then neither translate them nor note their use. */
    {"sha512", 7, 1, EAX, 0, MORE},              {"sm3", 7, 1, EAX, 1, MORE},
    {"sm4", 7, 1, EAX, 2, MORE},                 {"rao-int", 7, 1, EAX, 3, MORE},
    {"cmpccxadd", 7, 1, EAX, 7, MORE},           {"avx-ifma", 7, 1, EAX, 23, MORE},
    {"avx-vnni-int8", 7, 1, EDX, 4, MORE},       {"avx-ne-convert", 7, 1, EDX, 5, MORE},
    {"avx-vnni-int16", 7, 1, EDX, 10, MORE},     {"avx10", 7, 1, EDX, 19, MORE},
    {"apx", 7, 1, EDX, 21, MORE},
};

/* In the order of enum feature. The levels are those of the System V x86-64 psABI. */
static const struct feature_bit usable[] = {
    {"sse3", 1, 0, ECX, 0, V2},                  {"ssse3", 1, 0, ECX, 9, V2},
    {"sse4.1", 1, 0, ECX, 19, V2},               {"sse4.2", 1, 0, ECX, 20, V2},
    {"popcnt", 1, 0, ECX, 23, V2},               {"cx16", 1, 0, ECX, 13, V2},
    {"lahf", EXTENDED(1), 0, ECX, 0, V2},

    {"avx", 1, 0, ECX, 28, V3},                  {"avx2", 7, 0, EBX, 5, V3},
    {"bmi1", 7, 0, EBX, 3, V3},                  {"bmi2", 7, 0, EBX, 8, V3},
    {"f16c", 1, 0, ECX, 29, V3},                 {"fma", 1, 0, ECX, 12, V3},
    {"lzcnt", EXTENDED(1), 0, ECX, 5, V3},       {"movbe", 1, 0, ECX, 22, V3},
    {"xsave", 1, 0, ECX, 26, V3},                {"osxsave", 1, 0, ECX, 27, V3},

    {"avx512f", 7, 0, EBX, 16, V4},              {"avx512bw", 7, 0, EBX, 30, V4},
    {"avx512cd", 7, 0, EBX, 28, V4},             {"avx512dq", 7, 0, EBX, 17, V4},
    {"avx512vl", 7, 0, EBX, 31, V4},

    {"pclmulqdq", 1, 0, ECX, 1, MORE},           {"aes", 1, 0, ECX, 25, MORE},
    {"fsgsbase", 7, 0, EBX, 0, MORE},            {"adx", 7, 0, EBX, 19, MORE},
    {"avx512ifma", 7, 0, EBX, 21, MORE},         {"clflushopt", 7, 0, EBX, 23, MORE},
    {"clwb", 7, 0, EBX, 24, MORE},               {"sha", 7, 0, EBX, 29, MORE},
    {"avx512vbmi", 7, 0, ECX, 1, MORE},          {"pku", 7, 0, ECX, 4, MORE},
    {"avx512vbmi2", 7, 0, ECX, 6, MORE},         {"gfni", 7, 0, ECX, 8, MORE},
    {"vaes", 7, 0, ECX, 9, MORE},                {"vpclmulqdq", 7, 0, ECX, 10, MORE},
    {"avx512vnni", 7, 0, ECX, 11, MORE},         {"avx512bitalg", 7, 0, ECX, 12, MORE},
    {"avx512vpopcntdq", 7, 0, ECX, 14, MORE},    {"serialize", 7, 0, EDX, 14, MORE},
    {"avx512fp16", 7, 0, EDX, 23, MORE},         {"amx", 7, 0, EDX, 24, MORE},
    {"avxvnni", 7, 1, EAX, 4, MORE},             {"avx512bf16", 7, 1, EAX, 5, MORE},
    {"sse4a", EXTENDED(1), 0, ECX, 6, MORE},     {"xop", EXTENDED(1), 0, ECX, 11, MORE},
    {"fma4", EXTENDED(1), 0, ECX, 16, MORE},     {"tbm", EXTENDED(1), 0, ECX, 21, MORE},
    {"3dnow", EXTENDED(1), 0, EDX, 31, MORE},    {"clzero", EXTENDED(8), 0, EBX, 0, MORE},
    {"movdiri", 7, 0, ECX, 27, MORE},            {"movdir64b", 7, 0, ECX, 28, MORE},
    {"avx512vp2intersect", 7, 0, EDX, 8, MORE},  {"keylocker", 7, 0, ECX, 23, MORE},
    {"approximations", 1, 0, EDX, 25 /* SSE */, MORE},
};

/* What a level leaves in view besides its features: names, caches, topology and clocks. Every other
 * bit reads as 0, and so do those that future CPUs define. */
static const struct description {
    uint32_t first_leaf, last_leaf, kept[WORDS];
} descriptions[] = {
    {0, 0, {ALL, ALL, ALL, ALL}},
    {1, 1, {ALL, ALL, 1U << 31 /* hypervisor */, ALL}},
    {2, 4, {ALL, ALL, ALL, ALL}},
    {0xb, 0xb, {ALL, ALL, ALL, ALL}},
    {0x15, 0x18, {ALL, ALL, ALL, ALL}},
    {0x1a, 0x1a, {ALL, ALL, ALL, ALL}},
    {0x1f, 0x1f, {ALL, ALL, ALL, ALL}},
    {0x40000000, 0x4fffffff, {ALL, ALL, ALL, ALL}},
    {EXTENDED(0), EXTENDED(0), {ALL, ALL, ALL, ALL}},
    {EXTENDED(1), EXTENDED(1), {ALL, ALL, 1 << 1 | 1 << 22 /* topology */, ALL >> 2 /* 3DNow */}},
    {EXTENDED(2), EXTENDED(7), {ALL, ALL, ALL, ALL}},
    {EXTENDED(8), EXTENDED(8), {ALL, 0, ALL, 0}},
    {EXTENDED(0x1d), EXTENDED(0x1e), {ALL, ALL, ALL, ALL}},
    {EXTENDED(0x26), EXTENDED(0x26), {ALL, ALL, ALL, ALL}},
};
// clang-format on

_Static_assert(ARRAY_LENGTH(usable) == FEATURES, "each needs a row");

int cpu_level_parse(const char *name, enum cpu_level *level) {
    for (*level = CPU_LEVEL_V2; *level < CPU_LEVELS; ++*level)
        if (strcasecmp(name, cpu_level_names[*level]) == 0)
            return 0;
    return error_hint(error_set(EINVAL, "unknown CPU level '%s'", name),
                      "choose x86-64-v2, x86-64-v3 or x86-64-v4");
}

static uint32_t *word_of(struct tracefmt_cpuid *answer, int word) {
    uint32_t *words[] = {&answer->eax, &answer->ebx, &answer->ecx, &answer->edx};
    return words[word];
}

static bool is_in_leaf(const struct feature_bit *feature, const struct tracefmt_cpuid *answer) {
    return feature->leaf == answer->leaf && feature->subleaf == answer->subleaf;
}

cpu_features cpu_features_in(const struct tracefmt_cpuid *answers, size_t count) {
    cpu_features features = 0;
    while (count-- > 0) {
        struct tracefmt_cpuid answer = answers[count];
        for (size_t i = 0; i < ARRAY_LENGTH(usable); i++)
            if (is_in_leaf(&usable[i], &answer))
                features |= (cpu_features)(*word_of(&answer, usable[i].word) >> usable[i].bit & 1)
                            << i;
    }
    return features;
}

cpu_features cpu_features_of_level(enum cpu_level level) {
    cpu_features features = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(usable); i++)
        features |= (cpu_features)(usable[i].level != MORE && usable[i].level <= level) << i;
    return features;
}

enum cpu_level cpu_features_level(cpu_features features) {
    enum cpu_level level = CPU_LEVEL_V4;
    while (cpu_features_of_level(level) & ~features)
        level--;
    return level;
}

const char *cpu_features_take(cpu_features *features) {
    if (!*features)
        return NULL;
    const char *name = usable[__builtin_ctzll(*features)].name;
    *features &= *features - 1;
    return name;
}

char *cpu_features_list(cpu_features features) {
    char *list = alloc_zeroed(1);
    for (const char *name; (name = cpu_features_take(&features));) {
        AUTO_FREE char *before = list;
        list = alloc_printf("%s%s%s", before, *before ? ", " : "", name);
    }
    return list;
}

static void limit_to_level(struct tracefmt_cpuid *answer, enum cpu_level level) {
    uint32_t kept[WORDS] = {0};
    for (size_t i = 0; i < ARRAY_LENGTH(descriptions); i++)
        if (answer->leaf >= descriptions[i].first_leaf && answer->leaf <= descriptions[i].last_leaf)
            memcpy(kept, descriptions[i].kept, sizeof kept);
    cpu_features features = cpu_features_of_level(level);
    for (size_t i = 0; i < ARRAY_LENGTH(usable); i++)
        if (features >> i & 1 && is_in_leaf(&usable[i], answer))
            kept[usable[i].word] |= 1U << usable[i].bit;
    for (int word = 0; word < WORDS; word++)
        *word_of(answer, word) &= kept[word];
}

void cpu_features_hide(struct tracefmt_cpuid *answer, enum cpu_level level) {
    for (size_t i = 0; i < ARRAY_LENGTH(hidden); i++)
        if (is_in_leaf(&hidden[i], answer))
            *word_of(answer, hidden[i].word) &= ~(1U << hidden[i].bit);
    if (level)
        limit_to_level(answer, level);
}
