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
#include "translate/variance.h"

static const uint32_t described[][2] = {
    {0, 0},
    {1, 0},
    {7, 0},
    {7, 1},
    {XSAVE_LEAF, 0},
    {XSAVE_LEAF, 1},
    {CPUID_EXTENDED + 1, 0},
    {CPUID_EXTENDED + 8, 0},
};

static const struct {
    uint64_t xcr0;
    unsigned excluded;
} levels[CPU_LEVELS] = {
    [CPU_LEVEL_V2] = {STATE_LEGACY, VARIANCE_NEEDS_ANY},
    [CPU_LEVEL_V3] = {STATE_LEGACY | STATE_AVX, VARIANCE_NEEDS_V4 | VARIANCE_NEEDS_MORE},
    [CPU_LEVEL_V4] = {STATE_LEGACY | STATE_AVX | STATE_AVX512, VARIANCE_NEEDS_MORE},
};

bool cpu_leaf_has_subleaves(uint32_t leaf) {
    enum { LAST_PLAIN_EXTENDED_LEAF = 8 };
    return leaf > SIGNATURE_LEAF + 1 && leaf - CPUID_EXTENDED > LAST_PLAIN_EXTENDED_LEAF;
}

/* Under a hypervisor each cpuid costs as much as a ptrace stop, and every process asks the same. */
static struct tracefmt_cpuid ask_cpu(uint32_t leaf, uint32_t subleaf) {
    enum { MOST_REMEMBERED = 256 };
    static _Thread_local VEC(struct tracefmt_cpuid) answers;
    vec_each (answer, &answers)
        if (answer->leaf == leaf && answer->subleaf == subleaf)
            return *answer;
    struct tracefmt_cpuid answer = {.leaf = leaf, .subleaf = subleaf};
    __cpuid_count(leaf, subleaf, answer.eax, answer.ebx, answer.ecx, answer.edx);
    if (answers.count < MOST_REMEMBERED)
        vec_push(&answers, answer);
    return answer;
}

/* Intel answers for a leaf that it lacks with the last one that it has. */
struct tracefmt_cpuid cpu_answer(uint32_t leaf, uint32_t subleaf) {
    bool is_defined = leaf <= ask_cpu(leaf & CPUID_EXTENDED, 0).eax;
    return is_defined ? ask_cpu(leaf, subleaf)
                      : (struct tracefmt_cpuid){.leaf = leaf, .subleaf = subleaf};
}

static void describe_save_area(const struct engine_setup *setup, struct tracefmt_cpuid *answer) {
    uint32_t state = answer->subleaf;
    if (state == 0) {
        answer->eax = setup->xcr0;
        answer->ebx = answer->ecx = save_layout_bytes(&setup->layout, setup->xcr0);
    } else if (state >= FIRST_EXTENDED_STATE && state < FIXED_SIZE_STATES &&
               setup->xcr0 >> state & 1) {
        answer->eax = save_state_bytes(state);
        answer->ebx = setup->layout.offsets[state];
    }
}

static void hide_amx_state(const struct engine_setup *setup, struct tracefmt_cpuid *answer) {
    if (answer->subleaf == 0)
        describe_save_area(setup, answer);
    else if (answer->subleaf < 32 && STATE_AMX >> answer->subleaf & 1)
        answer->eax = answer->ebx = answer->ecx = 0;
}

struct tracefmt_cpuid cpu_as_shown(const struct engine_setup *setup, uint32_t leaf,
                                   uint32_t subleaf) {
    struct tracefmt_cpuid answer = ask_cpu(leaf, cpu_leaf_has_subleaves(leaf) ? subleaf : 0);
    cpu_features_hide(&answer, setup->level);
    if (leaf == XSAVE_LEAF && setup->level >= CPU_LEVEL_V3)
        describe_save_area(setup, &answer);
    else if (leaf == XSAVE_LEAF && !setup->level && setup->xcr0 != cpu_xcr0())
        hide_amx_state(setup, &answer);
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

struct save_layout cpu_save_layout(void) {
    struct save_layout layout = {0};
    for (unsigned state = FIRST_EXTENDED_STATE; state < FIXED_SIZE_STATES; state++)
        layout.offsets[state] = cpu_answer(XSAVE_LEAF, state).ebx;
    return layout;
}

size_t cpu_describe(const struct engine_setup *setup,
                    struct tracefmt_cpuid leaves[CPU_DESCRIPTION_ROOM]) {
    size_t count = 0;
    for (; count < ARRAY_LENGTH(described); count++)
        leaves[count] = cpu_answer(described[count][0], described[count][1]);
    for (unsigned state = FIRST_EXTENDED_STATE; state < 64; state++)
        if (setup->xcr0 >> state & 1)
            leaves[count++] = ask_cpu(XSAVE_LEAF, state);
    for (size_t i = 0; i < count && (setup->intercepts & TRACEFMT_INTERCEPT_CPUID); i++)
        if (leaves[i].eax | leaves[i].ebx | leaves[i].ecx | leaves[i].edx)
            leaves[i] = cpu_as_shown(setup, leaves[i].leaf, leaves[i].subleaf);
    return count;
}

cpu_features cpu_own_features(void) {
    struct tracefmt_cpuid leaves[CPU_DESCRIPTION_ROOM];
    cpu_features features =
        cpu_features_in(leaves, cpu_describe(&(struct engine_setup){0}, leaves));
    /* The kernel may have left their state off. */
    uint64_t xcr0 = cpu_xcr0();
    return features & ~(xcr0 & STATE_AVX ? 0 : FEATURE(AVX)) &
           ~(xcr0 & STATE_AVX512 ? 0 : FEATURE(AVX512F));
}

void cpu_set_for_recording(struct engine_setup *setup) {
    bool decodes = setup->intercepts & TRACEFMT_INTERCEPT_UNTRAPPED;
    setup->xcr0 = cpu_xcr0() & ~(uint64_t)(decodes ? STATE_AMX : 0);
    setup->layout = cpu_save_layout();
    setup->may_need = decodes ? cpu_own_features() : 0;
}

int cpu_check_features(cpu_features needed, const char *use) {
    cpu_features here = cpu_own_features();
    if (!(needed & ~here))
        return 0;
    AUTO_FREE char *lacking = cpu_features_list(needed & ~here);
    enum cpu_level level = cpu_features_level(here);
    if (!level)
        return error_set(ENOTSUP, "this CPU lacks %s, %s, and is below every level of --cpu",
                         lacking, use);
    return error_hint(error_set(ENOTSUP, "this CPU lacks %s, %s", lacking, use),
                      "use a CPU that has %s, or record with '--cpu %s'",
                      strchr(lacking, ',') ? "them" : "it", cpu_level_names[level]);
}

bool cpu_has_layout(const struct save_layout *layout, uint64_t states) {
    struct save_layout own = cpu_save_layout();
    for (unsigned state = FIRST_EXTENDED_STATE; state < FIXED_SIZE_STATES; state++)
        if (states >> state & 1 && layout->offsets[state] != own.offsets[state])
            return false;
    return !(states & ~cpu_xcr0());
}

int cpu_set_level(struct engine_setup *setup, enum cpu_level level, struct save_layout layout) {
    AUTO_FREE char *use = alloc_printf("which %s includes", cpu_level_names[level]);
    TRY(cpu_check_features(cpu_features_of_level(level), use));
    setup->level = level;
    setup->xcr0 = levels[level].xcr0;
    setup->layout = layout;
    setup->mxcsr_mask = COMMON_MXCSR_MASK;
    setup->variances = levels[level].excluded | VARIANCE_APPROXIMATE | VARIANCE_RESERVED_BYTES;
    if (!(cpu_answer(FEATURE_LEAF, 0).ebx & bit_BMI))
        setup->variances |= VARIANCE_TRAILING_ZEROS;
    if (!cpu_has_layout(&layout, setup->xcr0))
        setup->variances |= VARIANCE_STATE_LAYOUT;
    return 0;
}
