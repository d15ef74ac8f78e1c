#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

#include <cmocka.h>

#include "tracee/procfs.h"

static void a_shortage_is_not_taken_for_an_absence(void **state) {
    (void)state;
    assert_null(procfs_read(getpid(), "absent", NULL));
    assert_int_equal(procfs_check(), 0);

    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max});
    procfs_descriptor_flags(getpid(), STDOUT_FILENO);
    setrlimit(RLIMIT_NOFILE, &limit);
    assert_int_equal(procfs_check(), -EMFILE);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_shortage_is_not_taken_for_an_absence)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
