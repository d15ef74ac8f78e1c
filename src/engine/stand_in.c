#include "engine/stand_in.h"

#include <cpuid.h>
#include <errno.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/log.h"
#include "engine/cpu.h"

static struct tracefmt_cpuid recorded_answer(const struct tracefmt_header *header, uint32_t leaf,
                                             uint32_t subleaf) {
    for (size_t i = 0; i < header->cpuid_count; i++)
        if (header->cpuid[i].leaf == leaf && header->cpuid[i].subleaf == subleaf)
            return header->cpuid[i];
    return (struct tracefmt_cpuid){0};
}

static bool has_level(const struct tracefmt_header *header) {
    return header->intercepts & TRACEFMT_INTERCEPT_VARIANCES;
}

/* AMX does not count, since no recording has had leave to use it. */
static cpu_features offered_in(const struct tracefmt_header *header) {
    return cpu_features_in(header->cpuid, header->cpuid_count) &
           ~(FEATURE(AMX) | FEATURE(APPROXIMATIONS));
}

struct cpu_needs stand_in_needs(struct tracefmt_reader *trace) {
    const struct tracefmt_header *header = tracefmt_reader_header(trace);
    cpu_features needed;
    /* Damage is for whoever reads the events to report. */
    if (has_level(header) ||
        tracefmt_reader_cpu_needs(trace, &needed, &(struct tracefmt_error){0}) < 0 || !needed)
        return (struct cpu_needs){offered_in(header), .are_known = has_level(header)};
    needed &= ((cpu_features)1 << FEATURES) - 1; /* A later recorder may know of more. */
    return (struct cpu_needs){needed & ~FEATURE(APPROXIMATIONS), true,
                              needed & FEATURE(APPROXIMATIONS)};
}

bool stand_in_is_foreign(const struct tracefmt_header *header) {
    return !has_level(header) &&
           recorded_answer(header, SIGNATURE_LEAF, 0).eax != cpu_answer(SIGNATURE_LEAF, 0).eax;
}

static int check_needs(struct tracefmt_reader *trace) {
    static _Atomic bool has_warned;
    const struct tracefmt_header *header = tracefmt_reader_header(trace);
    cpu_features offered = offered_in(header);
    TRY(cpu_check_features(offered & UNWATCHED_FEATURES, "which the recorded program was offered"));
    if (!tracefmt_reader_was_closed(trace) && !stand_in_is_foreign(header) &&
        !(offered & ~cpu_own_features()))
        return 0; /* It is not worth reading through. */
    struct cpu_needs needs = stand_in_needs(trace);
    if (needs.are_known)
        TRY(cpu_check_features(needs.features, "which the recorded program used"));
    if (needs.has_approximations && !has_warned &&
        recorded_answer(header, 0, 0).ebx != cpu_answer(0, 0).ebx) {
        has_warned = true;
        log_message("warning: the program used approximations such as rcpps or fsin on another "
                    "vendor's CPU, so replay may diverge; record with --cpu to keep their results");
    }
    return 0;
}

/* AMD's misaligned mode has a bit in MXCSR. */
static uint32_t mxcsr_mask_of(struct tracefmt_cpuid extended_features) {
    enum { MISALIGNED_FEATURE = 1 << 7, MISALIGNED_MODE = 1 << 17 };
    return COMMON_MXCSR_MASK | (extended_features.ecx & MISALIGNED_FEATURE ? MISALIGNED_MODE : 0);
}

/* Even what a program never reads of a save area stays on its stack, and turns up in registers. */
static void imitate_saves(struct engine_setup *setup, const struct tracefmt_header *header) {
    setup->mxcsr_mask = mxcsr_mask_of(recorded_answer(header, CPUID_EXTENDED + 1, 0));
    if (!(header->intercepts & TRACEFMT_INTERCEPT_UNTRAPPED) && header->xcr0 != cpu_xcr0())
        setup->variances |= VARIANCE_XCR0 | VARIANCE_STATE_LAYOUT;
    if (!cpu_has_layout(&setup->layout, header->xcr0) ||
        setup->mxcsr_mask != mxcsr_mask_of(cpu_answer(CPUID_EXTENDED + 1, 0)) ||
        recorded_answer(header, XSAVE_LEAF, 1).eax & ~cpu_answer(XSAVE_LEAF, 1).eax & bit_XSAVEC)
        setup->variances |= VARIANCE_STATE_LAYOUT;
}

static int complain_of_header(void) {
    return error_set(EBADMSG, "the trace's header describes no CPU that exists");
}

int stand_in_prepare(struct engine_setup *setup, struct tracefmt_reader *trace) {
    enum { AVX_STATE = 2 };
    const struct tracefmt_header *header = tracefmt_reader_header(trace);
    for (unsigned state = FIRST_EXTENDED_STATE; state < FIXED_SIZE_STATES; state++)
        setup->layout.offsets[state] = recorded_answer(header, XSAVE_LEAF, state).ebx;
    if (!save_layout_is_sound(&setup->layout, header->xcr0) ||
        (header->xcr0 & STATE_AVX && setup->layout.offsets[AVX_STATE] != SAVE_HEADER_END))
        return complain_of_header();
    if (has_level(header)) {
        enum cpu_level level = cpu_features_level(offered_in(header));
        if (level)
            TRY(cpu_set_level(setup, level, setup->layout));
        return level && setup->xcr0 == header->xcr0 ? 0 : complain_of_header();
    }
    if (!(header->intercepts & TRACEFMT_INTERCEPT_CPUID) && stand_in_is_foreign(header))
        return error_hint(
            error_set(ENOTSUP,
                      "the trace was recorded without intercepting cpuid, so it needs "
                      "the same CPU model (%#x, not %#x)",
                      recorded_answer(header, SIGNATURE_LEAF, 0).eax,
                      cpu_answer(SIGNATURE_LEAF, 0).eax),
            "record with '--counter soft' to replay elsewhere");
    imitate_saves(setup, header);
    return check_needs(trace);
}

int stand_in_check_stop(struct task *task, const struct stop *stop) {
    if (stop->kind != STOP_FAULT || stop->signal.si_signo != SIGILL)
        return 0;
    struct instruction instruction;
    engine_decode(task, &instruction);
    AUTO_FREE char *name = variance_describe(&instruction);
    AUTO_FREE char *use =
        alloc_printf("which the recorded program used for %s at %#lx", name, instruction.pc);
    return cpu_check_features(instruction.features, use);
}
