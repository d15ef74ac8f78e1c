#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#include "engine/save_area.h"

enum { FILLER = 0xa5, MPX = 0x18, PKRU = 0x200, LOADER_MASK = 0xee };

static void compacted_sizes_are_those_of_intel_cpus(void **state) {
    assert_int_equal(save_compacted_bytes(STATE_LEGACY), 576);
    assert_int_equal(save_compacted_bytes(LOADER_MASK & ~MPX), 2432);
    assert_int_equal(save_compacted_bytes(STATE_AVX | MPX | STATE_AVX512 | PKRU), 2568);
}

static void filling_stores_only_what_was_skipped(void **state) {
    enum { STATES = STATE_SSE | STATE_AVX | STATE_AVX512 | PKRU, OPMASK = 0x20 };
    enum { OPMASK_AT = 832, PKRU_AT = 2432, MXCSR = 24, XMM0 = 160 };
    uint8_t area[SAVE_AREA_ROOM];
    memset(area, FILLER, sizeof area);
    memcpy(area + XSTATE_BV_OFFSET, &(uint64_t){OPMASK | PKRU}, sizeof(uint64_t));
    save_area_fill_compacted(area, STATES);
    assert_memory_equal(area + MXCSR, &(uint32_t){0x1f80}, sizeof(uint32_t));
    for (size_t at = 0; at < sizeof area; at++) {
        bool was_saved = at - OPMASK_AT < 64 || at - PKRU_AT < 4;
        if (at - XSTATE_BV_OFFSET >= sizeof(uint64_t) && at - MXCSR >= sizeof(uint64_t))
            assert_int_equal(area[at],
                             save_compacted_covers(STATES, at) && !was_saved ? 0 : FILLER);
    }
    assert_true(area[0] == FILLER && area[XMM0] == 0 && area[PKRU_AT + 7] == 0);
    assert_int_equal(area[PKRU_AT + 8], FILLER);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(compacted_sizes_are_those_of_intel_cpus),
        cmocka_unit_test(filling_stores_only_what_was_skipped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
