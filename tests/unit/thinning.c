#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/clock.h"
#include "snapshot/thinning.h"

/* Takes one each second, and keeps at most `room`. */
static void run(struct thinning *thinning, uint64_t series, uint64_t from, uint64_t to,
                size_t room) {
    for (uint64_t second = from; second <= to; second++) {
        uint64_t now_ns = second * NS_PER_SECOND;
        struct kept_snapshot lost;
        thinning_add(thinning, (struct kept_snapshot){second, 1, series,
                                                      now_ns - (from - 1) * NS_PER_SECOND, now_ns});
        while (thinning_take(thinning, now_ns, thinning->kept.count > room, &lost))
            assert_int_not_equal(lost.event, second);
    }
}

static uint64_t gap_before(const struct thinning *thinning, size_t index) {
    return thinning->kept.items[index].event - (index ? thinning->kept.items[index - 1].event : 0);
}

static void with_room_no_gap_is_long(void **state) {
    struct thinning thinning = {0};
    run(&thinning, 1, 1, 600, SIZE_MAX);
    assert_in_range(thinning.kept.count, 100, 220);
    for (size_t i = 0; i < thinning.kept.count; i++)
        assert_in_range(gap_before(&thinning, i), 1, i + 3 < thinning.kept.count ? 6 : 1);
    vec_free(&thinning.kept);
}

static void without_room_the_end_is_densest(void **state) {
    struct thinning thinning = {0};
    run(&thinning, 1, 1, 600, 20);
    assert_int_equal(thinning.kept.count, 20);
    assert_int_equal(thinning.kept.items[19].event, 600);
    assert_true(gap_before(&thinning, 19) * 4 < gap_before(&thinning, 1));
    for (size_t i = 0; i < thinning.kept.count; i++)
        assert_in_range(gap_before(&thinning, i), 1, 80);
    vec_free(&thinning.kept);
}

static void a_crash_stays_close_to_one(void **state) {
    struct thinning thinning = {0};
    run(&thinning, 1, 1, 100, 30);
    thinning_note_crash(&thinning, 1, 100UL * NS_PER_SECOND);
    run(&thinning, 2, 101, 400, 30);
    size_t crashed = vec_count_leading(kept, &thinning.kept, kept->series == 1);
    assert_in_range(thinning.kept.items[crashed - 1].event, 98, 100);
    vec_free(&thinning.kept);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(with_room_no_gap_is_long),
        cmocka_unit_test(without_room_the_end_is_densest),
        cmocka_unit_test(a_crash_stays_close_to_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
