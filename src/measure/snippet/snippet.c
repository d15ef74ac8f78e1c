#include "measure/snippet/snippet.h"

#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "counter/perf.h"
#include "counter/pmu.h"
#include "measure/snippet/run.h"

const char *snippet_default_events(void) {
    struct counter_event clock;
    counter_event_parse("task-clock", &clock);
    AUTO_CLOSE int probe = perf_open(&clock.attr, 0, -1);
    struct pmu pmus[PMU_LIMIT];
    if (probe < 0) /* Containers often forbid perf events. Ticks and elapsed time need none. */
        return "ticks";
    return pmu_list(pmus) ? "ticks,task-clock,cycles,instructions" : "ticks,task-clock";
}

static int choose_counter(const char *name, struct event_list *events, struct engine_setup *setup) {
    if (event_list_hardware_event(events))
        pmu_keep_to_performance_cores();
    if (!event_list_has_ticks(events))
        return setup_for_recording(setup, name, NULL);
    TRY(setup_for_counting(setup, name));
    if (setup->tick_kind != TRACEFMT_TICKS_BRANCHES)
        return error_hint(error_set(EINVAL, "'--counter %s' cannot count ticks here", name),
                          "use '--counter soft'");
    return setup->counter == COUNTER_PMU ? event_list_count_ticks_with(events, &setup->event) : 0;
}

/* Each member's least count: noise only ever adds. */
static int run_and_keep_least(struct snippet_bench *bench, const struct snippet_image *image,
                              struct snippet_result *result, struct native_counts *least) {
    struct native_counts counts = {0};
    TRY(snippet_run_natively(bench, image, &result->events, &counts, &result->ending));
    least->elapsed_ns = MIN(least->elapsed_ns, counts.elapsed_ns);
    for (size_t i = 0; i < result->events.group_size; i++)
        least->members[i] = MIN(least->members[i], counts.members[i]);
    return 0;
}

static int measure_harness(struct snippet_bench *bench, const struct snippet_image *image,
                           uint64_t repeats, struct snippet_result *result,
                           struct native_counts *least) {
    struct snippet_image harness;
    int status = snippet_image_build_harness(&harness, image, repeats);
    if (status == 0 && result->ending.kind == ENDING_FINISHED)
        status = run_and_keep_least(bench, &harness, result, least);
    snippet_image_free(&harness);
    return status;
}

static bool is_duration(const struct counter_event *event) {
    uint64_t config = event->attr.config;
    return counter_event_is_time(event) ||
           (event->attr.type == PERF_TYPE_HARDWARE &&
            (config == PERF_COUNT_HW_CPU_CYCLES || config == PERF_COUNT_HW_REF_CPU_CYCLES ||
             config == PERF_COUNT_HW_BUS_CYCLES));
}

/* Stops at the first run that does not finish. */
static int measure_natively(const struct snippet_request *request, struct snippet_bench *bench,
                            const struct snippet_image *image, struct snippet_result *result,
                            struct native_counts *whole, struct native_counts *share) {
    bool loops = image->repetition.mode == REPEAT_LOOP;
    struct native_counts empty_loop;
    memset(&empty_loop, 0xff, sizeof empty_loop);
    *whole = *share = empty_loop;
    /* In turns, so that all meet the same clock speed and load. */
    for (uint64_t run = 0; run < request->runs && result->ending.kind == ENDING_FINISHED; run++) {
        TRY(run_and_keep_least(bench, image, result, whole));
        TRY(measure_harness(bench, image, 1, result, share));
        if (loops)
            TRY(measure_harness(bench, image, image->repetition.count, result, &empty_loop));
    }
    /* The loop adds its counts to the snippet's, but not its time: the CPU overlaps the two. Taking
     * the empty loop's time off left a chain of imul with a third of its own. */
    for (size_t i = 0; loops && i < result->events.group_size; i++)
        if (!is_duration(&result->events.group[i]))
            share->members[i] = empty_loop.members[i];
    return 0;
}

static struct snippet_count take_share(uint64_t whole, uint64_t harness) {
    return (struct snippet_count){whole - MIN(whole, harness), harness};
}

static int measure(const struct snippet_request *request, struct snippet_bench *bench,
                   struct engine_setup *setup, const struct snippet_image *image,
                   struct snippet_result *result) {
    struct snippet_ending *ending = &result->ending;
    struct native_counts whole, share;
    TRY(measure_natively(request, bench, image, result, &whole, &share));
    if (ending->kind == ENDING_CRASHED && !ending->line && signal_is_fault(&ending->signal))
        snippet_ending_blame(ending, image, snippet_find_departure(bench, image, setup));
    if (ending->kind != ENDING_FINISHED)
        return 0;

    uint64_t ticks = 0, own_ticks = snippet_image_own_ticks(image);
    if (event_list_has_ticks(&result->events))
        TRY(snippet_count_ticks(bench, image, setup, &ticks));
    size_t members = result->events.group_size;
    vec_each (column, &result->events.columns)
        vec_push(&result->counts,
                 take_share(column_value(column, whole.members, members, ticks),
                            column_value(column, share.members, members, own_ticks)));
    result->elapsed_ns = take_share(whole.elapsed_ns, share.elapsed_ns);
    return 0;
}

int snippet_measure(const struct snippet_request *request, const struct snippet_image *image,
                    struct snippet_result *result) {
    bool has_ticks = event_list_has_ticks(&result->events);
    struct engine_setup setup;
    struct snippet_bench bench;
    TRY(choose_counter(request->counter, &result->events, &setup));
    TRY(snippet_bench_start(&bench, setup.cpu, request->timeout_ns));
    int status = measure(request, &bench, &setup, image, result);
    snippet_bench_finish(&bench);
    result->counter = has_ticks ? counter_names[setup.counter] : NULL;
    return status;
}

void snippet_result_free(struct snippet_result *result) {
    event_list_free(&result->events);
    vec_free(&result->counts);
}
