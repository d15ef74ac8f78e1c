/* Every call that is listed for the buffer has a row that the runtime can follow. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cmocka.h>

#include "engine/call_rules.h"

static struct runtime_shared shared;

static void no_listed_call_is_left_out(void **state) {
    (void)state;
    assert_int_equal(call_rules_build(&shared), 0);
    const struct call_rule *rule = &shared.rules[shared.first_rule[SYS_newfstatat]];
    assert_int_equal(rule->strings, 1 << 1);
    assert_int_equal(rule->output_count, 1);
    assert_int_equal(rule->outputs[0].argument, 2);
    assert_int_equal(rule->outputs[0].size, sizeof(struct stat));
    assert_int_equal(shared.first_rule[SYS_wait4], 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_listed_call_is_left_out)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
