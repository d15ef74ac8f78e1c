#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/error.h"
#include "outline/place.h"

static void each_spelling_has_one_text(void **state) {
    static const char *const cases[][2] = {
        {"4711", "4711"},
        {" 0x10 ", "16"},
        {"12.5s", "12.5s"},
        {"12.5 sec", "12.5s"},
        {".5s", "0.5s"},
        {"10s", "10s"},
        {"-10s", "-10s"},
        {"-0s", "-0s"},
        {"250ms", "0.25s"},
        {"7us", "0.000007s"},
        {"2m", "120s"},
        {"1.5min", "90s"},
        {"-1m30s", "-90s"},
        {"1h 2m 3.000000004s", "3723.000000004s"},
        {"4711+120+3@4107", "4711+120+3@4107"},
        {"4711+end@4107", "4711+end@4107"},
        {"4711+120+0x401136.1@4107", "4711+120+0x401136@4107"},
        {"4711+0+0x401136.12i2@4107", "4711+0+0x401136.12i2@4107"},
        {"4711+120+0x401136:0be1f00d.2@4107", "4711+120+0x401136:0be1f00d.2@4107"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        for (size_t side = 0; side < 2; side++) {
            struct place place;
            assert_int_equal(place_parse(cases[i][side], &place), 0);
            AUTO_FREE char *text = place_text(&place);
            assert_string_equal(text, cases[i][1]);
        }
}

static void the_ambiguous_is_refused(void **state) {
    static const char *const cases[][2] = {
        {"12.5", "needs its unit, as in 12.5s"},
        {"-10", "needs its unit, as in -10s"},
        {"1:30", "several times"},
        {"", "not a place"},
        {"s", "not a place"},
        {"5M", "not a place"},
        {"1m30", "not a place"},
        {"1s1m", "not a place"},
        {"1s1s", "not a place"},
        {"1e3s", "not a place"},
        {"1,5s", "not a place"},
        {"99999999999999999999", "not a place"},
        {"4711+120+3", "not a place"},
        {"4711+-1+3@1", "not a place"},
        {"4711+1+0x0@1", "not a place"},
        {"4711+1+0x401136.0@1", "not a place"},
        {"4711+1+0x401136:f00d@1", "not a place"},
        {"4711+end@4294967296", "not a place"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct place place;
        assert_true(place_parse(cases[i][0], &place) < 0);
        assert_non_null(strstr(error_message(), cases[i][1]));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_spelling_has_one_text),
        cmocka_unit_test(the_ambiguous_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
