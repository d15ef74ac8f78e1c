#include "engine/cpu.h"

#include <asm/prctl.h>
#include <cpuid.h>
#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/vec.h"

enum { EAX, EBX, ECX, EDX };
enum { SIGNATURE_LEAF = 1, XSAVE_LEAF = 0xd, FIRST_EXTENDED_STATE = 2 };
#define EXTENDED 0x80000000

struct feature {
    const char *name;
    uint32_t leaf, subleaf;
    uint8_t word, bit;
};

// clang-format off
static const struct feature hidden[] = {
    {"rdrand", 1, 0, ECX, 30},  {"hle", 7, 0, EBX, 4},          {"rtm", 7, 0, EBX, 11},
    {"rdseed", 7, 0, EBX, 18},  {"waitpkg", 7, 0, ECX, 5},      {"rdpid", 7, 0, ECX, 22},
    {"xsaveopt", 0xd, 1, EAX, 0}, {"xsavec", 0xd, 1, EAX, 1},   {"xgetbv1", 0xd, 1, EAX, 2},
    {"monitorx", EXTENDED + 1, 0, ECX, 29},                     {"rdpru", EXTENDED + 8, 0, EBX, 4},
};

/* Instructions that a program may have used because it saw them offered. */
static const struct feature needed[] = {
    {"sse3", 1, 0, ECX, 0},         {"pclmulqdq", 1, 0, ECX, 1},    {"ssse3", 1, 0, ECX, 9},
    {"fma", 1, 0, ECX, 12},         {"cx16", 1, 0, ECX, 13},        {"sse4.1", 1, 0, ECX, 19},
    {"sse4.2", 1, 0, ECX, 20},      {"movbe", 1, 0, ECX, 22},       {"popcnt", 1, 0, ECX, 23},
    {"aes", 1, 0, ECX, 25},         {"xsave", 1, 0, ECX, 27},       {"avx", 1, 0, ECX, 28},
    {"f16c", 1, 0, ECX, 29},        {"fsgsbase", 7, 0, EBX, 0},     {"bmi1", 7, 0, EBX, 3},
    {"avx2", 7, 0, EBX, 5},         {"bmi2", 7, 0, EBX, 8},         {"avx512f", 7, 0, EBX, 16},
    {"avx512dq", 7, 0, EBX, 17},    {"adx", 7, 0, EBX, 19},         {"avx512ifma", 7, 0, EBX, 21},
    {"clflushopt", 7, 0, EBX, 23},  {"clwb", 7, 0, EBX, 24},        {"avx512cd", 7, 0, EBX, 28},
    {"sha", 7, 0, EBX, 29},         {"avx512bw", 7, 0, EBX, 30},    {"avx512vl", 7, 0, EBX, 31},
    {"avx512vbmi", 7, 0, ECX, 1},   {"pku", 7, 0, ECX, 4},          {"avx512vbmi2", 7, 0, ECX, 6},
    {"gfni", 7, 0, ECX, 8},         {"vaes", 7, 0, ECX, 9},         {"vpclmulqdq", 7, 0, ECX, 10},
    {"avx512vnni", 7, 0, ECX, 11},  {"avx512bitalg", 7, 0, ECX, 12},
    {"avx512vpopcntdq", 7, 0, ECX, 14},                             {"serialize", 7, 0, EDX, 14},
    {"avx512fp16", 7, 0, EDX, 23},  {"amx", 7, 0, EDX, 24},         {"avxvnni", 7, 1, EAX, 4},
    {"avx512bf16", 7, 1, EAX, 5},   {"lzcnt", EXTENDED + 1, 0, ECX, 5},
    {"sse4a", EXTENDED + 1, 0, ECX, 6},                             {"xop", EXTENDED + 1, 0, ECX, 11},
    {"fma4", EXTENDED + 1, 0, ECX, 16},
};

static const uint32_t described[][2] = {
    {0, 0}, {1, 0}, {7, 0}, {7, 1}, {XSAVE_LEAF, 0}, {XSAVE_LEAF, 1}, {EXTENDED + 1, 0},
};
// clang-format on

bool cpu_leaf_has_subleaves(uint32_t leaf) {
    enum { LAST_PLAIN_EXTENDED_LEAF = 8 };
    return leaf > SIGNATURE_LEAF + 1 && leaf - EXTENDED > LAST_PLAIN_EXTENDED_LEAF;
}

static uint32_t *word_of(struct tracefmt_cpuid *answer, int word) {
    uint32_t *words[] = {&answer->eax, &answer->ebx, &answer->ecx, &answer->edx};
    return words[word];
}

/* Under a hypervisor each cpuid costs as much as a ptrace stop, and every process asks the same. */
static struct tracefmt_cpuid ask_cpu(uint32_t leaf, uint32_t subleaf) {
    enum { MOST_REMEMBERED = 256 };
    static VEC(struct tracefmt_cpuid) answers;
    vec_each (answer, &answers)
        if (answer->leaf == leaf && answer->subleaf == subleaf)
            return *answer;
    struct tracefmt_cpuid answer = {.leaf = leaf, .subleaf = subleaf};
    __cpuid_count(leaf, subleaf, answer.eax, answer.ebx, answer.ecx, answer.edx);
    if (answers.count < MOST_REMEMBERED)
        vec_push(&answers, answer);
    return answer;
}

struct tracefmt_cpuid cpu_as_shown(uint32_t leaf, uint32_t subleaf) {
    struct tracefmt_cpuid answer = ask_cpu(leaf, cpu_leaf_has_subleaves(leaf) ? subleaf : 0);
    for (size_t i = 0; i < ARRAY_LENGTH(hidden); i++)
        if (hidden[i].leaf == leaf && hidden[i].subleaf == answer.subleaf)
            *word_of(&answer, hidden[i].word) &= ~(1U << hidden[i].bit);
    return answer;
}

uint64_t cpu_xcr0(void) {
    enum { X87_AND_SSE = 3 };
    uint32_t low = X87_AND_SSE, high = 0;
    if (ask_cpu(SIGNATURE_LEAF, 0).ecx & bit_OSXSAVE)
        __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return (uint64_t)high << 32 | low;
}

bool cpu_can_trap_cpuid(void) {
    return syscall(SYS_arch_prctl, ARCH_SET_CPUID, 1) == 0;
}

size_t cpu_describe(struct tracefmt_cpuid leaves[CPU_DESCRIPTION_ROOM], uint32_t intercepts) {
    __typeof__(ask_cpu) *ask = intercepts & TRACEFMT_INTERCEPT_CPUID ? cpu_as_shown : ask_cpu;
    size_t count = 0;
    for (; count < ARRAY_LENGTH(described); count++)
        leaves[count] = ask(described[count][0], described[count][1]);
    uint64_t xcr0 = cpu_xcr0();
    for (unsigned state = FIRST_EXTENDED_STATE; state < 64; state++)
        if (xcr0 >> state & 1)
            leaves[count++] = ask(XSAVE_LEAF, state);
    return count;
}

static int check_features(struct tracefmt_cpuid recorded, struct tracefmt_cpuid here) {
    for (size_t i = 0; i < ARRAY_LENGTH(needed); i++) {
        const struct feature *feature = &needed[i];
        uint32_t lacking = *word_of(&recorded, feature->word) & ~*word_of(&here, feature->word);
        if (feature->leaf == recorded.leaf && feature->subleaf == recorded.subleaf &&
            lacking >> feature->bit & 1)
            return error_set(ENOTSUP,
                             "this CPU lacks %s, which the recorded one had; replay on a CPU that "
                             "has it",
                             feature->name);
    }
    return 0;
}

int cpu_check_replayable(const struct tracefmt_header *header) {
    bool saw_real_cpu = !(header->intercepts & TRACEFMT_INTERCEPT_CPUID);
    for (size_t i = 0; i < header->cpuid_count; i++) {
        struct tracefmt_cpuid recorded = header->cpuid[i];
        struct tracefmt_cpuid here = ask_cpu(recorded.leaf, recorded.subleaf);
        TRY(check_features(recorded, here));
        if (recorded.leaf == XSAVE_LEAF && recorded.subleaf >= FIRST_EXTENDED_STATE &&
            (recorded.eax != here.eax || recorded.ebx != here.ebx))
            return error_set(ENOTSUP,
                             "this CPU lays out XSAVE component %u differently from the recorded "
                             "one; replay on a CPU of the recorded kind",
                             recorded.subleaf);
        if (saw_real_cpu && recorded.leaf == SIGNATURE_LEAF && recorded.eax != here.eax)
            return error_set(ENOTSUP,
                             "the trace was recorded without intercepting cpuid, so it needs the "
                             "same CPU model (%#x, not %#x); record with '--counter soft' to "
                             "replay elsewhere",
                             recorded.eax, here.eax);
    }
    uint64_t xcr0 = cpu_xcr0();
    bool masks_saves = header->intercepts & TRACEFMT_INTERCEPT_UNTRAPPED;
    if (masks_saves ? header->xcr0 & ~xcr0 : header->xcr0 != xcr0)
        return error_set(ENOTSUP,
                         "this machine enables the register state %#lx (XCR0), and the trace needs "
                         "%#lx; replay on a machine like the recorded one",
                         xcr0, header->xcr0);
    return 0;
}
