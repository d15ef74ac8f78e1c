/* The values that programs built against the released library have in their code. */
#include "tracefmt_support.h"

#define EXPECT_FROM_ZERO(...)                                                                      \
    do {                                                                                           \
        const int values[] = {__VA_ARGS__};                                                        \
        for (size_t i = 0; i < sizeof values / sizeof *values; i++)                                \
            assert_int_equal(values[i], i);                                                        \
    } while (0)

static void kinds_keep_their_numbers(void **state) {
    EXPECT_FROM_ZERO(TRACEFMT_TICKS_NONE, TRACEFMT_TICKS_BRANCHES, TRACEFMT_TICKS_EVENT);
    EXPECT_FROM_ZERO(TRACEFMT_EVENT_START, TRACEFMT_EVENT_SYSCALL, TRACEFMT_EVENT_SYSCALL_ENTRY,
                     TRACEFMT_EVENT_SYSCALL_EXIT, TRACEFMT_EVENT_INSTRUCTION, TRACEFMT_EVENT_SIGNAL,
                     TRACEFMT_EVENT_PREEMPTION, TRACEFMT_EVENT_EXIT, TRACEFMT_EVENT_RESTART);
    EXPECT_FROM_ZERO(TRACEFMT_RDTSC, TRACEFMT_RDTSCP, TRACEFMT_CPUID, TRACEFMT_RDRAND,
                     TRACEFMT_RDSEED, TRACEFMT_RDPID, TRACEFMT_LSL, TRACEFMT_XGETBV,
                     TRACEFMT_APPROXIMATION, TRACEFMT_ACCESS, TRACEFMT_OPERAND);
    EXPECT_FROM_ZERO(TRACEFMT_SIGNAL_HANDLED, TRACEFMT_SIGNAL_FATAL, TRACEFMT_SIGNAL_STOPS);
    EXPECT_FROM_ZERO(TRACEFMT_REACH_NOWHERE, TRACEFMT_REACH_STOP, TRACEFMT_REACH_ARRIVAL,
                     TRACEFMT_REACH_STATE);
    EXPECT_FROM_ZERO(
        TRACEFMT_EFFECT_WRITE, TRACEFMT_EFFECT_REGISTERS, TRACEFMT_EFFECT_VECTOR_STATE,
        TRACEFMT_EFFECT_MAP, TRACEFMT_EFFECT_UNMAP, TRACEFMT_EFFECT_PROTECT, TRACEFMT_EFFECT_ADVISE,
        TRACEFMT_EFFECT_REMAP, TRACEFMT_EFFECT_OBJECT, TRACEFMT_EFFECT_OBJECT_WRITE,
        TRACEFMT_EFFECT_OBJECT_RESIZE, TRACEFMT_EFFECT_OBJECT_DROP, TRACEFMT_EFFECT_OUTPUT,
        TRACEFMT_EFFECT_OUTPUT_DATA, TRACEFMT_EFFECT_SPAWN, TRACEFMT_EFFECT_IMAGE,
        TRACEFMT_EFFECT_STACK_LIMIT, TRACEFMT_EFFECT_WATCH, TRACEFMT_EFFECT_VECTOR_CHECK,
        TRACEFMT_EFFECT_REBIND, TRACEFMT_EFFECT_OBJECT_CLEAR, TRACEFMT_EFFECT_ARGUMENT,
        TRACEFMT_EFFECT_SIGINFO, TRACEFMT_EFFECT_NOTE, TRACEFMT_EFFECT_TIMING,
        TRACEFMT_EFFECT_CHAOS, TRACEFMT_EFFECT_ORIGIN, TRACEFMT_EFFECT_AUXV, TRACEFMT_EFFECT_RESUME,
        TRACEFMT_EFFECT_CPU_NEEDS);
}

static void flags_keep_their_bits(void **state) {
    assert_int_equal(TRACEFMT_INTERCEPT_RDTSC, 1);
    assert_int_equal(TRACEFMT_INTERCEPT_CPUID, 2);
    assert_int_equal(TRACEFMT_INTERCEPT_UNTRAPPED, 4);
    assert_int_equal(TRACEFMT_INTERCEPT_VARIANCES, 8);
    assert_int_equal(TRACEFMT_INTERCEPT_COMPONENTS, 16);
    assert_int_equal(TRACEFMT_INTERCEPT_TRAP_FLAG, 32);
    assert_int_equal(TRACEFMT_MAP_SHARED, 1);
    assert_int_equal(TRACEFMT_MAP_GROWS_DOWN, 2);
    assert_int_equal(TRACEFMT_REMAP_KEEP_OLD, 1);
    assert_int_equal(TRACEFMT_OBJECT_MUTABLE, 1);
    assert_int_equal(TRACEFMT_SPAWN_SHARES_MEMORY, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kinds_keep_their_numbers),
        cmocka_unit_test(flags_keep_their_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
