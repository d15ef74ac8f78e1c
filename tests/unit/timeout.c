/* The end of a run that has met its timeout. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "record/scheduling/timeout.h"

static void a_run_whose_trace_was_cut_short_still_ends(void **state) {
    struct record_options options = {.trace_path = "gone", .timeout_ns = 1};
    struct record_outcome outcome = {0};
    struct recorder recorder = {.options = &options, .outcome = &outcome, .writer = NULL};
    timeout_check(&recorder);
    assert_true(recorder.is_overdue);
    timeout_end_program(&recorder);
    assert_true(outcome.hung && !recorder.is_overdue);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_whose_trace_was_cut_short_still_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
