#include "measure/stat/stat.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/error.h"
#include "counter/pmu.h"
#include "measure/stat/engine_ticks.h"

const char *stat_default_events(void) {
    struct pmu pmus[PMU_LIMIT];
    return pmu_list(pmus) ? "task-clock,page-faults,cycles,instructions" : "task-clock,page-faults";
}

static int count_ticks_with_pmu(struct stat_result *result, struct engine_setup *setup) {
    if (!event_list_hardware_event(&result->events))
        pmu_keep_to_performance_cores();
    TRY(setup_for_recording(setup, counter_names[COUNTER_PMU], NULL));
    return event_list_count_ticks_with(&result->events, &setup->event);
}

static int choose_counter(const struct stat_request *request, struct stat_result *result,
                          struct engine_setup *setup) {
    struct event_list *events = &result->events;
    if (!event_list_has_ticks(events))
        return setup_for_recording(setup, request->counter, NULL); /* To check the name. */
    TRY(setup_for_counting(setup, request->counter));
    setup->cache_folder = request->cache_folder;
    result->counter = counter_names[setup->counter];
    if (setup->counter == COUNTER_PMU)
        return count_ticks_with_pmu(result, setup);
    if (setup->counter == COUNTER_NONE)
        return error_hint(error_set(EINVAL, "'--counter none' counts no ticks"),
                          "use '--counter soft'");
    if (!request->argv)
        return error_hint(error_set(ENOTSUP,
                                    "ticks with -p need a PMU that 'reprise doctor' finds sound, "
                                    "since '%s' cannot take over a running program",
                                    result->counter),
                          "let stat start the program instead");
    for (size_t i = 0; i < events->group_size; i++)
        if (events->group[i].attr.type == PERF_TYPE_BREAKPOINT)
            return error_hint(error_set(ENOTSUP,
                                        "%s cannot be counted together with ticks by '%s', which "
                                        "does not run every instruction at its own address",
                                        events->group[i].name, result->counter),
                              "count them in separate runs");
    return 0;
}

static void remember_run(struct stat_result *result, const struct run_outcome *outcome) {
    vec_each (column, &result->events.columns)
        vec_push(&result->history, ledger_total(&result->ledger, column));
    vec_push(&result->history, outcome->elapsed_ns);
    result->runs++;
}

static int run_once(const struct stat_request *request, const struct engine_setup *setup,
                    struct stat_result *result, struct run_outcome *outcome) {
    if (event_list_has_ticks(&result->events))
        return engine_ticks_count(request->argv, request->inherit, setup, &result->ledger, outcome);
    if (!request->argv)
        return watch_process(request->pid, request->inherit, &result->ledger, outcome);
    return watch_program(request->argv, request->inherit, &result->ledger, outcome);
}

int stat_measure(const struct stat_request *request, struct stat_result *result) {
    result->ledger.events = &result->events;
    result->outcome.failure_status = EXIT_REPRISE_FAILED;
    if (event_list_hardware_event(&result->events))
        pmu_keep_to_performance_cores();
    struct engine_setup setup = {0};
    TRY(choose_counter(request, result, &setup));
    while (result->runs < request->runs && !result->outcome.interrupted && !result->ledger.misses) {
        struct run_outcome outcome;
        ledger_clear(&result->ledger);
        int status = run_once(request, &setup, result, &outcome);
        if (result->outcome.wait_status)
            outcome.wait_status = result->outcome.wait_status;
        result->outcome = outcome;
        TRY(status);
        remember_run(result, &outcome);
    }
    return 0;
}

void stat_result_free(struct stat_result *result) {
    ledger_clear(&result->ledger);
    event_list_free(&result->events);
    vec_free(&result->history);
}

uint64_t stat_total(const struct stat_result *result, size_t run, size_t column) {
    return result->history.items[run * (result->events.columns.count + 1) + column];
}

struct spread stat_spread(const struct stat_result *result, size_t column) {
    struct spread spread = {.min = UINT64_MAX};
    long double sum = 0, squares = 0; /* Holds every 64-bit count exactly. */
    for (size_t run = 0; run < result->runs; run++) {
        uint64_t total = stat_total(result, run, column);
        spread.min = MIN(spread.min, total);
        spread.max = MAX(spread.max, total);
        sum += total;
    }
    long double mean = sum / result->runs;
    for (size_t run = 0; run < result->runs; run++) {
        long double difference = stat_total(result, run, column) - mean;
        squares += difference * difference;
    }
    spread.mean = (uint64_t)roundl(mean);
    spread.deviation = result->runs > 1 ? sqrt((double)(squares / (result->runs - 1))) : 0;
    return spread;
}
