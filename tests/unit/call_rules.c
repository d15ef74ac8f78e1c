/* The buffer's rules follow from the system call table. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "engine/call_rules.h"

static struct runtime_shared shared;

static int build(void **state) {
    (void)state;
    call_rules_build(&shared);
    return 0;
}

static enum call_policy policy_of(unsigned number, uint64_t first, uint64_t second,
                                  uint64_t third) {
    const struct call_rule *rule =
        call_rule_find(&shared, number, (uint64_t[6]){first, second, third});
    return rule ? rule->policy : POLICY_NEVER;
}

static void a_row_gives_its_inputs_and_outputs(void **state) {
    (void)state;
    const struct call_rule *rule = call_rule_find(&shared, SYS_newfstatat, (uint64_t[6]){0});
    assert_int_equal(rule->displayed, 1 << 1);
    assert_int_equal(rule->output_count, 1);
    assert_int_equal(shared.outputs[rule->first_output].argument, 2);
    assert_int_equal(shared.outputs[rule->first_output].size, sizeof(struct stat));
}

static void a_row_gives_its_policy(void **state) {
    (void)state;
    static const struct {
        unsigned number;
        enum call_policy policy;
    } cases[] = {
        {SYS_eventfd2, POLICY_PLAIN}, {SYS_recvmsg, POLICY_READ},
        {SYS_accept4, POLICY_READ},   {SYS_readv, POLICY_READ},
        {SYS_sendmmsg, POLICY_WRITE}, {SYS_epoll_pwait, POLICY_WAIT},
        {SYS_pselect6, POLICY_POLL},  {SYS_nanosleep, POLICY_SLEEP},
        {SYS_dup3, POLICY_DUP},       {SYS_wait4, POLICY_NEVER},
        {SYS_fsync, POLICY_NEVER},    {SYS_flock, POLICY_NEVER},
        {SYS_vmsplice, POLICY_NEVER}, {SYS_io_uring_setup, POLICY_NEVER},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_int_equal(policy_of(cases[i].number, 0, 0, 0), cases[i].policy);
}

static void operations_have_their_own(void **state) {
    (void)state;
    assert_int_equal(policy_of(SYS_futex, 0, FUTEX_WAKE_PRIVATE, 0), POLICY_PLAIN);
    assert_int_equal(policy_of(SYS_futex, 0, FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME, 0),
                     POLICY_SLEEP);
    assert_int_equal(policy_of(SYS_futex, 0, FUTEX_UNLOCK_PI, 0), POLICY_NEVER);
    assert_int_equal(policy_of(SYS_futex, 0, 99, 0), POLICY_NEVER);
    assert_int_equal(policy_of(SYS_fcntl, 0, F_GETFL, 0), POLICY_PLAIN);
    assert_int_equal(policy_of(SYS_fcntl, 0, F_SETLEASE, 0), POLICY_NEVER);
    assert_int_equal(policy_of(SYS_setsockopt, 0, SOL_SOCKET, SO_REUSEADDR), POLICY_PLAIN);
    assert_int_equal(policy_of(SYS_setsockopt, 0, SOL_SOCKET, SO_RCVLOWAT), POLICY_NEVER);
    assert_int_equal(policy_of(SYS_rt_sigaction, SIGUSR1, 0, 0), POLICY_PLAIN);
    assert_int_equal(policy_of(SYS_rt_sigaction, SIGSEGV, 0, 0), POLICY_NEVER);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_row_gives_its_inputs_and_outputs),
                                       cmocka_unit_test(a_row_gives_its_policy),
                                       cmocka_unit_test(operations_have_their_own)};
    return cmocka_run_group_tests(tests, build, NULL);
}
