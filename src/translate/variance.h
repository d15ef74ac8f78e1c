/* variance.h: the ways in which an instruction can behave differently on another x86-64 CPU.
 * A recording for a level deals with each. Any other deals only with what varies from run to run,
 * and its replay with what differs from the recording CPU. */
#pragma once

enum variance {
    /* The lowest level that has the instruction, if that is not x86-64-v2. */
    VARIANCE_NEEDS_V3 = 1,
    VARIANCE_NEEDS_V4 = 2,
    VARIANCE_NEEDS_MORE = 4,
    VARIANCE_NEEDS_ANY = VARIANCE_NEEDS_V3 | VARIANCE_NEEDS_V4 | VARIANCE_NEEDS_MORE,

    VARIANCE_APPROXIMATE = 8,     /* The manuals give only a bound on the result's error. */
    VARIANCE_TRAILING_ZEROS = 16, /* tzcnt, which runs as bsf without BMI1. Compilers rely on it. */
    VARIANCE_STATE_LAYOUT = 32, /* Save areas differ in their components, offsets and MXCSR_MASK. */
    VARIANCE_RESERVED_BYTES = 64, /* It stores MXCSR_MASK and padding. */

    /* Which components a save counts as in use depends on when the kernel last switched tasks, and
     * which ones a mask selects depends on XCR0. A run deals with at most one of these two. */
    VARIANCE_COMPONENTS = 128,
    VARIANCE_ALL_IN_USE = 256, /* For a trace without TRACEFMT_INTERCEPT_COMPONENTS. */

    VARIANCE_XCR0 = 512,              /* xgetbv, for a trace that lacks its results. */
    VARIANCE_UNSEEN_TRAP_FLAG = 1024, /* popf, for a trace without TRACEFMT_INTERCEPT_TRAP_FLAG. */
};

struct ZydisDecodedInstruction_;
struct instruction;

unsigned variance_of(const struct ZydisDecodedInstruction_ *decoded);

/* Drops all but those variances, and makes the instruction unusual if it cannot be translated with
 * what is left. */
void variance_restrict(struct instruction *instruction, unsigned variances);

/* Such as "vpermd (AVX2)". The caller frees it. */
char *variance_describe(const struct instruction *instruction);
