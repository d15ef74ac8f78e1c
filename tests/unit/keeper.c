#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/clock.h"
#include "snapshot/keeper.h"

static struct keeper *keeper;

static bool is_due(struct snapshot_pace *pace, uint64_t event) {
    return keeper_is_due(keeper, pace, SNAPSHOT_IN_PASSING, event);
}

static void a_quiet_family_pays_for_the_events_of_others(void **state) {
    enum { BIRTH = 500000000 };
    struct snapshot_pace pace = {0};
    assert_false(is_due(&pace, BIRTH));
    assert_false(is_due(&pace, BIRTH + 1000000));
    assert_true(is_due(&pace, BIRTH + 30000000));
}

static void a_tie_that_voids_snapshots_makes_one_due(void **state) {
    const struct snapshot_pace busy = {.earlier_ns = 60UL * NS_PER_SECOND, .taken_event = 1000};
    struct snapshot_pace idle = {0}, older = busy, younger = busy;
    keeper_merge(&older, &idle, 1001);
    assert_false(is_due(&older, 1002));
    keeper_merge(&older, &idle, 999);
    assert_true(is_due(&older, 1003));
    keeper_merge(&idle, &younger, 1);
    assert_true(is_due(&idle, 1004));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_quiet_family_pays_for_the_events_of_others),
        cmocka_unit_test(a_tie_that_voids_snapshots_makes_one_due),
    };
    keeper_open(&(struct keeper_options){.path = "trace", .is_recording = true}, &keeper);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    keeper_close(keeper);
    return failures;
}
