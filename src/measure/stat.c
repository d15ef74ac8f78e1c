#include "measure/stat.h"

#include <errno.h>
#include <math.h>
#include <sched.h>
#include <string.h>
#include <sys/param.h>

#include "base/error.h"
#include "base/log.h"
#include "counter/pmu.h"
#include "counter/self_test.h"

const char *stat_default_events(void) {
    struct pmu pmus[PMU_LIMIT];
    return pmu_list(pmus) ? "task-clock,page-faults,cycles,instructions" : "task-clock,page-faults";
}

/* An event exists on one type of core, and generic and raw events mean the performance cores.
 * A program inherits the confinement. A tree that is attached keeps its own CPUs. */
static void keep_to_performance_cores(void) {
    struct pmu pmus[PMU_LIMIT];
    size_t count = pmu_list(pmus);
    for (size_t i = 0; i < count && count > 1; i++)
        if (pmus[i].type == PERF_TYPE_RAW && pmu_move_to(&pmus[i]))
            log_message("this CPU is hybrid: counting on CPUs %s only", pmus[i].cpus);
}

static int count_ticks_with_pmu(struct stat_result *result) {
    struct counter_event event;
    bool counts_ticks;
    TRY(counter_event_for_branches(&event));
    TRY(counter_self_test(&event, &counts_ticks));
    result->counter = "pmu";
    return event_list_count_ticks_with(&result->events, &event);
}

static void remember_run(struct stat_result *result, const struct run_outcome *outcome) {
    vec_each (column, &result->events.columns)
        vec_push(&result->history, tally_total(&result->tally, column));
    vec_push(&result->history, outcome->elapsed_ns);
    result->runs++;
}

static int run_once(const struct stat_request *request, struct stat_result *result,
                    struct run_outcome *outcome) {
    if (!request->argv)
        return watch_process(request->pid, request->inherit, &result->tally, outcome);
    return watch_program(request->argv, request->inherit, &result->tally, outcome);
}

int stat_measure(const struct stat_request *request, struct stat_result *result) {
    result->tally.events = &result->events;
    result->outcome.failure_status = EXIT_REPRISE_FAILED;
    if (event_list_hardware_event(&result->events))
        keep_to_performance_cores();
    if (event_list_has_ticks(&result->events))
        TRY(count_ticks_with_pmu(result));
    while (result->runs < request->runs && !result->outcome.interrupted && !result->tally.misses) {
        struct run_outcome outcome;
        tally_clear(&result->tally);
        int status = run_once(request, result, &outcome);
        if (result->outcome.wait_status)
            outcome.wait_status = result->outcome.wait_status;
        result->outcome = outcome;
        TRY(status);
        remember_run(result, &outcome);
    }
    return 0;
}

void stat_result_free(struct stat_result *result) {
    tally_clear(&result->tally);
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
