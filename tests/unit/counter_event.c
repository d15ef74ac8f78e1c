/* Event names, and the CPU table against libpfm4's own encodings. Needs no PMU. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "counter/event.h"
#include "counter/libpfm.h"
#include "counter/x86/cpu.h"

static void assert_encodes(const char *name, uint64_t config) {
    struct counter_event event;
    if (counter_event_parse(name, &event) < 0)
        fail_msg("%s", error_message());
    assert_int_equal(event.attr.type, PERF_TYPE_RAW);
    /* libpfm4 may add the enable and interrupt bits, which the kernel sets by itself. */
    assert_int_equal(event.attr.config & ~0x530000ULL, config);
    assert_true(event.attr.exclude_kernel && !event.attr.exclude_user);
}

/* The vendors' published codes. */
static void libpfm_gives_the_published_codes(void **state) {
    static const struct {
        const char *pmus, *event;
        uint64_t config;
    } published[] = {
        {"nhm nhm_ex wsm wsm_dp snb snb_ep", "BR_INST_RETIRED:CONDITIONAL", 0x01c4},
        {"ivb ivb_ep", "BR_INST_RETIRED:COND", 0x01c4},
        {"hsw hsw_ep bdw bdw_ep skl skx clx", "BR_INST_RETIRED:COND", 0x01c4},
        {"hsw hsw_ep bdw bdw_ep skl skx clx", "BR_INST_RETIRED:CONDITIONAL", 0x01c4},
        {"icl icx spr", "BR_INST_RETIRED:COND", 0x11c4},
        {"slm glm knl knm", "BR_INST_RETIRED:JCC", 0x7ec4},
        {"tmt", "BR_INST_RETIRED:0x7e", 0x7ec4},
        {"amd64_fam17h_zen1 amd64_fam17h_zen2 amd64_fam19h_zen3 amd64_fam19h_zen4",
         "RETIRED_CONDITIONAL_BRANCH_INSTRUCTIONS", 0xd1},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(published); i++) {
        AUTO_FREE char *pmus = strdup(published[i].pmus);
        for (char *rest = pmus, *pmu; (pmu = strsep(&rest, " "));) {
            AUTO_FREE char *name = alloc_printf("%s::%s", pmu, published[i].event);
            assert_encodes(name, published[i].config);
        }
    }
}

static void the_table_agrees_with_libpfm(void **state) {
    for (size_t i = 0; i < microarchitecture_count; i++)
        if (microarchitectures[i].libpfm_name)
            assert_encodes(microarchitectures[i].libpfm_name, microarchitectures[i].config);
}

static void each_core_gets_its_own_event(void **state) {
    static const struct {
        struct cpu_identity cpu;
        struct pmu pmu;
        uint64_t config;
        uint32_t skid;
    } cases[] = {
        {{CPU_INTEL, 6, 0x55}, {"cpu", PERF_TYPE_RAW}, 0x01c4, 100},
        {{CPU_INTEL, 6, 0x86}, {"cpu", PERF_TYPE_RAW}, 0x7ec4, 100},
        {{CPU_INTEL, 6, 0x97}, {"cpu", PERF_TYPE_RAW}, 0x11c4, 125},
        {{CPU_INTEL, 6, 0x97}, {"cpu_core", PERF_TYPE_RAW}, 0x11c4, 125},
        {{CPU_INTEL, 6, 0x97}, {"cpu_atom", 10}, 0x7ec4, 100},
        {{CPU_INTEL, 6, 0xb5}, {"cpu_core", PERF_TYPE_RAW}, 0x11c4, 125},
        {{CPU_INTEL, 6, 0xc5}, {"cpu_lowpower", 11}, 0x7ec4, 100},
        {{CPU_AMD, 0x19, 0x61}, {"cpu", PERF_TYPE_RAW}, 0xd1, 10000},
        {{CPU_AMD, 0x1a, 0x44}, {"cpu", PERF_TYPE_RAW}, 0xd1, 10000},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct counter_event event;
        assert_int_equal(cpu_branch_event(cases[i].cpu, &cases[i].pmu, &event), 0);
        assert_int_equal(event.attr.type, cases[i].pmu.type);
        assert_int_equal(event.attr.config & ~0x530000ULL, cases[i].config);
        assert_int_equal(event.skid, cases[i].skid + COUNTER_SHORTEST_PERIOD);
    }
}

static void no_row_hides_another(void **state) {
    for (size_t i = 0; i < microarchitecture_count; i++) {
        const struct microarchitecture *row = &microarchitectures[i];
        const char *pmu = row->core == CORE_EFFICIENCY ? "cpu_atom" : "cpu_core";
        for (size_t j = 0; j == 0 || row->models[j]; j++) {
            struct cpu_identity cpu = {row->vendor, row->family, row->models[j]};
            assert_ptr_equal(cpu_microarchitecture(cpu, pmu), row);
        }
    }
}

static void a_cpu_that_cannot_be_programmed_is_refused(void **state) {
    struct counter_event event;
    const struct pmu pmu = {"no-such-pmu"};
    assert_int_equal(cpu_branch_event((struct cpu_identity){CPU_AMD, 0x15, 1}, &pmu, &event),
                     -ENOTSUP);
    assert_non_null(strstr(error_message(), "family 0x15, model 0x1"));
    assert_int_equal(cpu_branch_event((struct cpu_identity){CPU_INTEL, 6, 0xbd}, &pmu, &event),
                     -ENOTSUP);
    assert_non_null(strstr(error_message(), "cannot program Lion Cove"));
}

static void cpu_lists_are_understood(void **state) {
    const struct pmu pmu = {"cpu_atom", 10, "2,4-6,12"};
    char served[15] = "";
    for (int cpu = 0; cpu < 14; cpu++)
        served[cpu] = pmu_serves_cpu(&pmu, cpu) ? 'x' : '-';
    assert_string_equal(served, "--x-xxx-----x-");
    assert_true(pmu_serves_cpu(&(struct pmu){"cpu"}, 200));
}

static void every_form_of_name_is_parsed(void **state) {
    struct counter_event event;
    assert_encodes("r11c4", 0x11c4);
    assert_encodes("r100000011C4", 0x100000011c4);
    assert_int_equal(counter_event_parse("mem:0x401000:x", &event), 0);
    assert_int_equal(event.attr.bp_addr, 0x401000);
    assert_int_equal(event.skid, 0);
    assert_int_equal(counter_event_parse("ref-cycles", &event), 0);
    assert_int_equal(event.attr.config, PERF_COUNT_HW_REF_CPU_CYCLES);
    assert_int_equal(counter_event_parse("task-clock", &event), 0);
    assert_true(counter_event_is_time(&event) && !counter_event_needs_pmu(&event));
    assert_int_equal(counter_event_parse("context-switches", &event), 0);
    assert_false(event.attr.exclude_kernel);
    assert_int_equal(counter_event_parse("L1-dcache-load-misses", &event), 0);
    assert_int_equal(event.attr.type, PERF_TYPE_HW_CACHE);
}

static void a_bad_name_gets_advice(void **state) {
    static const char *const cases[][2] = {
        {"instrucions", "did you mean 'instructions'?"},
        {"task_clok", "did you mean 'task-clock'?"},
        {"tick", "did you mean 'ticks'?"},
        {"L1-dcache-load-mises", "did you mean 'L1-DCACHE-LOAD-MISSES'"},
        {"zzzzzzzz", "rHEX or mem:ADDR:x"},
        {"", "unknown event ''"},
        {"r11223344556677889", "unknown event"},
        {"cycles,branches", "not a list"},
        {"mem:0x10:w", "mem:0x401000:x"},
        {"mem:-1:x", "mem:0x401000:x"},
        {"mem:0x11112222333344445:x", "mem:0x401000:x"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct counter_event event;
        assert_int_equal(counter_event_parse(cases[i][0], &event), -EINVAL);
        if (!strstr(error_message(), cases[i][1]))
            fail_msg("'%s' lacks '%s'", error_message(), cases[i][1]);
    }
}

int main(void) {
    setenv("LIBPFM_ENCODE_INACTIVE", "1", 1); /* Encodes for CPUs other than this one. */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(libpfm_gives_the_published_codes),
        cmocka_unit_test(the_table_agrees_with_libpfm),
        cmocka_unit_test(each_core_gets_its_own_event),
        cmocka_unit_test(no_row_hides_another),
        cmocka_unit_test(a_cpu_that_cannot_be_programmed_is_refused),
        cmocka_unit_test(cpu_lists_are_understood),
        cmocka_unit_test(every_form_of_name_is_parsed),
        cmocka_unit_test(a_bad_name_gets_advice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
