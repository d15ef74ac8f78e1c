/* setup.h: decides what counts ticks, for a new recording or for the replay of one. */
#pragma once

#include <sched.h>
#include <tracefmt.h>

#include "counter/event.h"
#include "engine/cpu_features.h"
#include "engine/save_area.h"

enum counter_kind { COUNTER_PMU, COUNTER_SOFT, COUNTER_STEP, COUNTER_NONE, COUNTER_KINDS };
extern const char *const counter_names[COUNTER_KINDS];

struct engine_setup {
    enum counter_kind counter;
    struct counter_event event; /* Under COUNTER_PMU. */
    enum tracefmt_tick_kind tick_kind;
    uint32_t intercepts;      /* The tracefmt_intercept bits to stop at. */
    uint64_t xcr0;            /* As the program knows it. */
    unsigned cpu;             /* Where the program and the supervisor run. */
    bool checks_ticks;        /* In replay: the trace has some. */
    const char *cache_folder; /* For the caller to set, or NULL. */
    /* With a level, the program runs the same on every CPU that has it. */
    enum cpu_level level;
    /* These two are as the program knows them. */
    struct save_layout layout;
    uint32_t mxcsr_mask;
    unsigned variances;    /* Those that running it here must deal with. */
    cpu_features may_need; /* In a recording that watches what is used: all that this CPU has. */
};

/* `counter` is a value of --counter, and `event` one of --event. Either may be NULL.
 * `auto` is `soft`, which need not stop at every call, or with an event `pmu`. */
int setup_for_recording(struct engine_setup *setup, const char *counter, const char *event);

/* For a count that is not to be replayed. Here `auto` is `pmu` wherever that counts ticks. */
int setup_for_counting(struct engine_setup *setup, const char *counter);

/* For a recording that any CPU of `level`, a value of --cpu, can replay. That too may be NULL. */
int setup_for_level(struct engine_setup *setup, const char *counter, const char *event,
                    const char *level);

/* Without `counter`, takes the recorded one if it works here. Fails, with the reason, if this
 * machine or that counter cannot replay the trace. */
int setup_for_replay(struct engine_setup *setup, const char *counter,
                     struct tracefmt_reader *trace);

/* The CPUs that could take the place of `setup->cpu`: under `pmu`, only cores of its type. */
void setup_list_cpus(const struct engine_setup *setup, cpu_set_t *cpus);

/* Those that one recording can use at once. Where cpuid is not trapped, it would tell them apart.
 */
void setup_list_lane_cpus(const struct engine_setup *setup, cpu_set_t *cpus);
