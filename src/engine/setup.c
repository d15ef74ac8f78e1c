#include "engine/setup.h"

#include <errno.h>
#include <sched.h>
#include <string.h>

#include "base/error.h"
#include "counter/pmu.h"
#include "counter/self_test.h"
#include "engine/cpu.h"
#include "engine/stand_in.h"

enum { COUNTER_AUTO = COUNTER_KINDS };
enum {
    ALL_INTERCEPTS = TRACEFMT_INTERCEPT_RDTSC | TRACEFMT_INTERCEPT_CPUID |
                     TRACEFMT_INTERCEPT_UNTRAPPED | TRACEFMT_INTERCEPT_COMPONENTS |
                     TRACEFMT_INTERCEPT_TRAP_FLAG
};

const char *const counter_names[COUNTER_KINDS] = {
    [COUNTER_PMU] = "pmu",
    [COUNTER_SOFT] = "soft",
    [COUNTER_STEP] = "step",
    [COUNTER_NONE] = "none",
};

static int parse_counter(const char *name) {
    if (!name || strcmp(name, "auto") == 0)
        return COUNTER_AUTO;
    for (int kind = 0; kind < COUNTER_KINDS; kind++)
        if (strcmp(name, counter_names[kind]) == 0)
            return kind;
    return error_hint(error_set(EINVAL, "unknown counter '%s'", name),
                      "choose auto, pmu, soft, step or none");
}

static int choose_event(struct engine_setup *setup, const char *event) {
    setup->tick_kind = TRACEFMT_TICKS_EVENT;
    if (event)
        return counter_event_parse(event, &setup->event);
    bool counts_ticks;
    if (counter_event_for_branches(&setup->event) < 0 ||
        counter_self_test(&setup->event, &counts_ticks) < 0)
        return error_fallback_hint(-ENOTSUP, "\n'--counter soft' counts exactly without a PMU");
    if (counts_ticks)
        setup->tick_kind = TRACEFMT_TICKS_BRANCHES;
    return 0;
}

/* On a hybrid CPU each type of core has its own event, so it is chosen and tested on the right one.
 */
static int prepare_event(struct engine_setup *setup, const char *event) {
    cpu_set_t original;
    struct pmu pmu;
    bool has_moved = sched_getaffinity(0, sizeof original, &original) == 0 &&
                     pmu_for_cpu((int)setup->cpu, &pmu) == 0 && pmu_move_to(&pmu);
    int status = choose_event(setup, event);
    if (has_moved)
        sched_setaffinity(0, sizeof original, &original);
    return status;
}

void setup_list_cpus(const struct engine_setup *setup, cpu_set_t *cpus) {
    struct pmu pmu;
    CPU_ZERO(cpus);
    sched_getaffinity(0, sizeof *cpus, cpus);
    if (setup->counter == COUNTER_PMU && pmu_for_cpu((int)setup->cpu, &pmu) == 0)
        pmu_narrow(&pmu, cpus);
}

void setup_list_lane_cpus(const struct engine_setup *setup, cpu_set_t *cpus) {
    setup_list_cpus(setup, cpus);
    if (setup->intercepts & TRACEFMT_INTERCEPT_CPUID)
        return;
    CPU_ZERO(cpus);
    CPU_SET(setup->cpu, cpus);
}

static int prepare(struct engine_setup *setup, enum counter_kind counter, const char *event) {
    bool decodes = counter == COUNTER_SOFT || counter == COUNTER_STEP;
    setup->counter = counter;
    setup->tick_kind = decodes ? TRACEFMT_TICKS_BRANCHES : TRACEFMT_TICKS_NONE;
    setup->intercepts = decodes                ? ALL_INTERCEPTS
                        : cpu_can_trap_cpuid() ? TRACEFMT_INTERCEPT_RDTSC | TRACEFMT_INTERCEPT_CPUID
                                               : TRACEFMT_INTERCEPT_RDTSC;
    setup->intercepts |= TRACEFMT_INTERCEPT_COMPACT;
    if (decodes && setup->level)
        setup->intercepts |= TRACEFMT_INTERCEPT_VARIANCES;
    return counter == COUNTER_PMU ? prepare_event(setup, event) : 0;
}

int setup_for_recording(struct engine_setup *setup, const char *counter, const char *event) {
    *setup = (struct engine_setup){.cpu = sched_getcpu()};
    int kind = parse_counter(counter);
    TRY(kind);
    if (event && kind != COUNTER_AUTO && kind != COUNTER_PMU)
        return error_set(EINVAL, "--event needs '--counter pmu'; '%s' uses no perf event", counter);
    TRY(prepare(setup, event ? COUNTER_PMU : kind == COUNTER_AUTO ? COUNTER_SOFT : kind, event));
    cpu_set_for_recording(setup);
    return 0;
}

int setup_for_counting(struct engine_setup *setup, const char *counter) {
    if (parse_counter(counter) != COUNTER_AUTO)
        return setup_for_recording(setup, counter, NULL);
    if (setup_for_recording(setup, counter_names[COUNTER_PMU], NULL) == 0 &&
        setup->tick_kind == TRACEFMT_TICKS_BRANCHES)
        return 0;
    return setup_for_recording(setup, counter_names[COUNTER_SOFT], NULL);
}

int setup_for_level(struct engine_setup *setup, const char *counter, const char *event,
                    const char *level) {
    if (!level)
        return setup_for_recording(setup, counter, event);
    enum cpu_level chosen;
    TRY(cpu_level_parse(level, &chosen));
    int kind = parse_counter(counter);
    TRY(kind);
    if (event || kind == COUNTER_PMU || kind == COUNTER_NONE)
        return error_set(EINVAL,
                         "--cpu needs '--counter soft' or '--counter step'; '%s' cannot hide the "
                         "CPU from instructions such as xsave",
                         event ? "--event" : counter);
    *setup = (struct engine_setup){.cpu = sched_getcpu()};
    TRY(cpu_set_level(setup, chosen, cpu_save_layout()));
    return prepare(setup, kind == COUNTER_AUTO ? COUNTER_SOFT : kind, NULL);
}

static int prepare_replay(struct engine_setup *setup, enum counter_kind counter,
                          const struct tracefmt_header *header) {
    const char *name = counter_names[counter];
    bool other_event = header->tick_kind == TRACEFMT_TICKS_EVENT;
    if (other_event && counter != COUNTER_PMU)
        return error_hint(
            error_set(EINVAL,
                      "the trace's ticks are counts of the event %s, which '%s' cannot count",
                      header->event, name),
            "replay it with '--counter pmu'");
    TRY(prepare(setup, counter, other_event ? header->event : NULL));
    if (header->tick_kind != TRACEFMT_TICKS_NONE && setup->tick_kind != header->tick_kind)
        return error_hint(
            error_set(EINVAL,
                      "the trace's ticks are conditional branches, which '%s' does not count%s",
                      name, counter == COUNTER_PMU ? " on this machine" : ""),
            "replay it with '--counter soft'");
    if (header->intercepts & ~setup->intercepts)
        return error_set(EINVAL,
                         "the trace holds the results of instructions such as cpuid, which '%s' "
                         "cannot intercept here%s",
                         name, other_event ? "" : "; replay it with '--counter soft'");
    if (setup->variances && !(setup->intercepts & TRACEFMT_INTERCEPT_UNTRAPPED))
        return error_hint(
            error_set(ENOTSUP,
                      "the recorded CPU saves its registers differently from this one, which '%s' "
                      "cannot imitate",
                      name),
            "%s with '--counter soft'", other_event ? "record" : "replay it");
    setup->intercepts = header->intercepts;
    return 0;
}

int setup_for_replay(struct engine_setup *setup, const char *counter,
                     struct tracefmt_reader *trace) {
    const struct tracefmt_header *header = tracefmt_reader_header(trace);
    /* Where cpuid and its like ran on the CPU itself, their results name the core. */
    bool needs_same_core = !(header->intercepts & TRACEFMT_INTERCEPT_CPUID);
    *setup = (struct engine_setup){
        .xcr0 = header->xcr0,
        .checks_ticks = header->tick_kind != TRACEFMT_TICKS_NONE,
        .cpu = needs_same_core ? header->cpu : (unsigned)sched_getcpu(),
    };
    int kind = parse_counter(counter);
    TRY(kind);
    TRY(stand_in_prepare(setup, trace));
    if (kind != COUNTER_AUTO)
        return prepare_replay(setup, kind, header);
    int recorded = parse_counter(header->counter);
    int status = recorded >= 0 && recorded != COUNTER_AUTO ? prepare_replay(setup, recorded, header)
                                                           : -EINVAL;
    if (status == 0 || header->tick_kind == TRACEFMT_TICKS_EVENT)
        return status;
    return prepare_replay(setup, COUNTER_SOFT, header);
}
