#include <limits.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/cpus.h"
#include "base/file.h"

static void put(const char *folder, const char *name, const char *text) {
    AUTO_FREE char *path = alloc_printf("%s/%s", folder, name);
    assert_int_equal(file_make_folders(folder, 0700), 0);
    FILE *file = alloc_checked(fopen(path, "we"));
    fprintf(file, "%s\n", text);
    fclose(file);
}

static void the_least_quota_on_the_way_up_counts(void **state) {
    put("two/a/b", "cpu.max", "max 100000");
    assert_int_equal(cpus_within_quota("0::/a/b", "two"), UINT_MAX);
    put("two/a", "cpu.max", "250000 100000");
    assert_int_equal(cpus_within_quota("0::/a/b", "two"), 3);
    put("two/a/b", "cpu.max", "1000 100000");
    assert_int_equal(cpus_within_quota("0::/a/b", "two"), 1);
    put("two", "cpu.max", "400000 100000");
    assert_int_equal(cpus_within_quota("0::/", "two"), 4);
}

static void version_1_has_a_folder_for_the_controller(void **state) {
    const char *memberships = "3:cpuset:/other\n2:cpuacct,cpu:/docker/x\n0::/";
    put("one/cpu", "cpu.cfs_period_us", "50000");
    put("one/cpu", "cpu.cfs_quota_us", "-1");
    assert_int_equal(cpus_within_quota(memberships, "one"), UINT_MAX);
    put("one/cpu", "cpu.cfs_quota_us", "100000");
    assert_int_equal(cpus_within_quota(memberships, "one"), 2);
    assert_int_equal(cpus_within_quota("3:cpuset:/\nnonsense\n", "one"), UINT_MAX);
}

static void affinity_counts(void **state) {
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    assert_int_equal(sched_setaffinity(0, sizeof here, &here), 0);
    assert_int_equal(usable_cpus(), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_least_quota_on_the_way_up_counts),
        cmocka_unit_test(version_1_has_a_folder_for_the_controller),
        cmocka_unit_test(affinity_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
