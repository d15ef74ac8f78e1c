/* backend.h: what each way of counting supplies to engine.c, and what they share.
 *
 * 1. The client is set at most once.
 * 2. An excursion starts in a unit that the task has mapped.
 * 3. Seals are in force only inside a call on the backend, and are lifted before they are
 * forgotten. */
#pragma once

#include "engine/client.h"
#include "tracee/tracer.h"
#include "translate/breakpoints.h"

struct engine {
    const struct backend *backend;
    struct engine_setup setup;
    const struct traps *traps; /* Or NULL. */
    /* The same, if their watchpoints are too much for the debug registers: see watching.h. */
    const struct traps *wide_traps;
    struct client *client;
    struct client bare_client; /* Until another is set. It has an instrument at most. */
    struct engine *eldest;     /* Of its siblings, or itself. */
    cpu_features used;         /* In that: by all tasks, up to their last stops. */
    /* For the translated engine. */
    struct unit_pool *units;
    struct runtime *runtime;
    enum precision precision;  /* The most that watchpoints have asked of all units. */
    uint64_t ticks_since_used; /* Since they last did. */
    enum { VDSO_UNTRIED, VDSO_KEPT, VDSO_LOST } vdso;
};

/* Those that run the task add to `stop->moved`. Those marked optional may be NULL. */
struct backend {
    int (*add_task)(struct engine *, struct task *, const struct task *parent); /* Optional. */
    void (*remove_task)(struct task *);                                         /* Optional. */
    int (*start_image)(struct engine *, struct task *);                         /* Optional. */
    int (*set_free)(struct engine *, struct task *);                            /* Optional. */
    int (*run)(struct engine *, struct task *, uint64_t tick_limit, struct stop *);
    int (*run_to_tick)(struct engine *, struct task *, uint64_t ticks, struct stop *);
    int (*step)(struct engine *, struct task *, struct stop *);
    /* Runs at least one instruction towards a position, but not past any arrival that may be it.
     * It adds to `stop->passes` for all but one where it starts. */
    int (*advance)(struct engine *, struct task *, const struct position *, struct stop *);
    bool (*owns_signal)(const struct task *, const siginfo_t *); /* Optional. */
    bool traps_rdtsc; /* By a setting of the kernel's, which outlasts an exec. */
};

extern const struct backend pmu_backend, uncounted_backend, step_backend, translated_backend;

static inline bool client_needs(const struct engine *engine, enum instrument_need need) {
    return engine->client->instrument && (engine->client->instrument->needs & need);
}

/* A recorded call runs once the caller resumes the task. A replayed one never does. */
static inline enum task_run_mode run_mode(const struct task *task) {
    return task->tracer->is_live ? RUN_TO_CALL : RUN_SKIPPING_CALL;
}

/* Whether nothing has happened that the engine's caller must hear of. */
static inline bool stop_is_quiet(const struct stop *stop) {
    return stop->kind == STOP_PAUSED && !stop->watched.length;
}

/* Notes in `stop` any watchpoint that the task's last run met. */
void stop_note_watchpoint(struct stop *stop, const struct task *task);

/* Describes the stop that task_run ended in, given that `registers` are the program's again. */
void stop_from_kernel(struct stop *stop, struct task *task);

/* stepper.c: runs the program's own code, one instruction at a time. */

bool stepper_intercepts(const struct engine *engine, const struct instruction *instruction);

/* Runs `stop->instruction`, whatever it is, and counts no tick. */
int stepper_execute(struct engine *engine, struct task *task, struct stop *stop);

/* As engine_step, but counts no tick. */
int stepper_step_uncounted(struct engine *engine, struct task *task, struct stop *stop);
int stepper_step(struct engine *engine, struct task *task, struct stop *stop);

/* Runs at full speed, and pauses at `breakpoint` if it is not 0. */
int stepper_run_in_place(struct task *task, tracee_address breakpoint, bool interruptible,
                         struct stop *stop);
