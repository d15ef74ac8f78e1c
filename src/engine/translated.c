/* The `soft` engine: runs a task in the code cache, and serves the stops that the cache needs.
 * Whenever a task stops, its state is turned back into the program's, and it resumes by its pc. */
#include <sys/param.h>

#include "base/alloc.h"
#include "base/common_lock.h"
#include "base/error.h"
#include "base/tally.h"
#include "engine/baton.h"
#include "engine/buffer.h"
#include "engine/code_map.h"
#include "engine/excursion.h"
#include "engine/unit_pool.h"
#include "tracee/shield.h"
#include "tracee/tracer.h"
#include "translate/breakpoints.h"
#include "translate/translate.h"

enum { USUAL_SHARE_OF_FIRST_BUDGET = 48 }; /* Against 1 for each of the others. */
enum { USUAL_TICKS_IN_A_PERIOD = TRACER_PERIOD_MS * 500000 };

static int start_image(struct engine *engine, struct task *task) {
    if (!engine->runtime)
        TRY(runtime_create(engine));
    /* No replayed task has a filter of its own, so without this one every call just stops. */
    if (!task->tracer->is_live && !task->tracer->batches)
        task->tracer->batches = inject_leave_filter(task) == 0;
    code_map_start(task);
    TRY(buffer_start_image(engine->runtime, task));
    if (engine->client->start_image)
        TRY(engine->client->start_image(engine->client, task));
    return task->tracer->is_live ? 0 : code_map_publish(task); /* For its forks to share. */
}

static int add_task(struct engine *engine, struct task *task, const struct task *parent) {
    (void)engine;
    if (parent && parent->space != task->space)
        code_map_inherit(task, parent);
    return 0;
}

/* Only a failure leaves seals in force. */
static int set_free(struct engine *engine, struct task *task) {
    (void)engine;
    return task->space->engine_state ? seals_lift(code_map_seals(task), task) : 0;
}

static bool can_seal(const struct engine *engine) {
    return !client_needs(engine, NEEDS_ONE_TRANSLATION);
}

static uint32_t translate_way_in(struct unit *unit, const struct source *source, tracee_address pc,
                                 const struct excursion *excursion) {
    int reason = excursion->reason;
    bool same_unit = unit == excursion->unit && unit->generation == excursion->generation;
    if (same_unit && reason == EXIT_BUDGET)
        return excursion->offset;
    AUTO_ASIDE;
    if (same_unit && reason == EXIT_LINK)
        return translate_link(unit, source, excursion->link);
    if (same_unit && reason == EXIT_STALE)
        return translate_again(unit, source, pc, excursion->offset);
    return translate_entry(unit, source, pc, reason == EXIT_LOOKUP);
}

/* Finds where in the cache the task's pc is, translating it if need be. 0 if it cannot execute. */
static int find_way_in(struct engine *engine, struct task *task, struct excursion *excursion) {
    tracee_address pc = task->registers.pc;
    struct unit *unit;
    struct source source;
    excursion->address.value = 0;
    if (excursion->reason == EXIT_STALE)
        code_map_note_stale(task, excursion->unit, excursion->offset);
    TRY(code_map_check_seals(task, can_seal(engine)));
    tracee_address block = task->space->layout.block;
    TRY(code_map_resolve(engine, task, pc, &unit, &source));
    if (task->space->layout.block != block) /* That has dropped all units. */
        excursion->unit = NULL;
    if (!unit)
        return 0;
    TRY(code_map_add_counters(engine, task));
    TRY(code_map_follow_traps(engine, task));
    uint32_t offset = translate_way_in(unit, &source, pc, excursion);
    int refused = seals_enforce(code_map_seals(task), task);
    TRY(refused);
    if (!refused)
        excursion->address = unit_address(unit, offset);
    return code_map_publish(task);
}

/* Splits `ticks` between the budgets, mostly in the way that the last excursion used them. */
static void share_budget(struct excursion *excursion, uint64_t ticks) {
    bool learnt = excursion->reason == EXIT_BUDGET;
    uint64_t used = 0, left = ticks, kept = learnt ? excursion->wanted_ticks : !!ticks;
    for (int i = 0; i < RUNTIME_BUDGETS; i++) {
        if (!learnt)
            excursion->budgets[i] = i == 0 ? USUAL_SHARE_OF_FIRST_BUDGET : 0;
        used += excursion->budgets[i];
    }
    uint64_t floor = used / 1024 + 1, weights = used + floor * RUNTIME_BUDGETS;
    for (int i = 0; i < RUNTIME_BUDGETS; i++) {
        uint64_t weight = excursion->budgets[i] + floor;
        excursion->budgets[i] = (int64_t)((unsigned __int128)(ticks - kept) * weight / weights);
        left -= excursion->budgets[i];
    }
    excursion->budgets[learnt ? excursion->empty_budget : 0] += (int64_t)left;
}

/* The charge that ran out has spoilt the flags, which the next instruction sets anew. */
static int step_past_charge(struct engine *engine, struct task *task) {
    struct stop step = {0};
    AUTO_SHIELD(shield);
    TRY(shield_raise(&shield, task, SHIELD_ALL_SIGNALS));
    return stepper_step(engine, task, &step);
}

/* If `exact`, all budgets together end a tick short of `ticks`. Otherwise each is enough for them.
 */
static int take_excursion(struct engine *engine, struct task *task, struct excursion *excursion,
                          uint64_t ticks, bool exact, struct stop *stop) {
    struct seals *seals = code_map_seals(task);
    uint64_t start = task->ticks;
    uint64_t most = can_seal(engine) && seals->are_wanted ? seals_patience(seals) : ENDLESS_BUDGET;
    most = MIN(most, unit_pool_patience(engine->units));
    if (exact)
        share_budget(excursion, ticks - 1 < most ? ticks - 1 : most);
    for (int i = 0; !exact && i < RUNTIME_BUDGETS; i++)
        excursion->budgets[i] = (int64_t)MIN(ticks, most) + MOST_CHARGED_TICKS - 1;
    excursion->may_pass = !exact && !engine->traps;
    unsigned period = tracer_periods();
    int stopped = excursion_run(engine, task, excursion, stop);
    TRY(stopped);
    /* The turns of other tasks are known only by their time. */
    unit_pool_note_ticks(engine->units,
                         excursion->may_pass || !stop->task
                             ? (uint64_t)tracer_periods_since(period) * USUAL_TICKS_IN_A_PERIOD
                             : task->ticks - start);
    if (!stop->task)
        return 1;
    if (excursion->may_pass) {
        task = stop->task;
        seals = code_map_seals(task);
        start = task->ticks;
    }
    int reason = excursion->reason;
    tallies[TALLY_BUDGET_STOPS] += reason == EXIT_BUDGET;
    tallies[TALLY_TRANSLATION_STOPS] +=
        reason == EXIT_LINK || reason == EXIT_LOOKUP || reason == EXIT_STALE;
    seals->clock += task->ticks - start;
    engine->ticks_since_used += task->ticks - start;
    if (reason == EXIT_BUDGET)
        seals_review(seals, task);
    unit_pool_review(engine->units, engine->runtime, reason == EXIT_BUDGET ? excursion->unit : NULL,
                     excursion->offset);
    return stopped && !seals_absorb(seals, task, stop);
}

/* Returns 1 if the last stop was one of the cache's, and 0 if it was a step's. */
static int run_in_cache(struct engine *engine, struct task *task, uint64_t tick_limit, bool exact,
                        struct stop *stop) {
    struct excursion excursion = {.reason = EXIT_NONE};
    stop->kind = STOP_PAUSED;
    while (stop_is_quiet(stop) && task->ticks < tick_limit) {
        int has_served = buffer_serve_turns(stop);
        if (has_served)
            return seals_lift(code_map_seals(task), task) ?: has_served;
        uint64_t left = tick_limit - task->ticks;
        int reason = excursion.reason;
        bool steps = reason == EXIT_IN_PLACE || reason == EXIT_CALL ||
                     (reason == EXIT_BUDGET && exact && left <= excursion.wanted_ticks);
        if (!steps)
            TRY(find_way_in(engine, task, &excursion));
        if (steps || !excursion.address.value) {
            excursion.reason = reason == EXIT_BUDGET ? reason : EXIT_NONE;
            excursion.unit = NULL; /* Its offset is of the instruction before the step. */
            TRY(seals_lift(code_map_seals(task), task));
            TRY(stepper_step(engine, task, stop));
            continue;
        }
        int stopped = take_excursion(engine, task, &excursion, left, exact, stop);
        TRY(stopped);
        if (!stop->task)
            return 1;
        if (excursion.may_pass) {
            task = stop->task;
            tick_limit = task->ticks +
                         (excursion.reason == EXIT_BUDGET ? 0 : engine->runtime->baton->budget);
        }
        reason = excursion.reason;
        if (reason == EXIT_BUDGET && (stopped || task->ticks >= tick_limit)) {
            TRY(step_past_charge(engine, task));
            return 1;
        }
        stop->at_point = !stopped && reason == EXIT_INSTRUMENT;
        if (stopped || reason == EXIT_INSTRUMENT || reason == EXIT_SERVED)
            return 1;
    }
    return 0;
}

/* Runs until `tick_limit`. If `exact`, steps take the task to just after that tick. */
static int run_within(struct engine *engine, struct task *task, uint64_t tick_limit, bool exact,
                      struct stop *stop) {
    stop->task = task;
    TRY(buffer_attach(engine->runtime, task));
    int is_done = run_in_cache(engine, task, tick_limit, exact, stop);
    TRY(is_done);
    if (!(task = stop->task))
        return 0;
    TRY(seals_lift(code_map_seals(task), task));
    if (stop->kind == STOP_FAULT)
        return buffer_serve_operand(engine, task, stop);
    if (is_done)
        return 0;
    /* int 0x80, or a call that straddles two mappings, is not in the cache. */
    if (stop->kind == STOP_BEFORE_SYSCALL)
        TRY(stepper_run_in_place(task, 0, false, stop));
    return buffer_serve(task, stop);
}

static int run(struct engine *engine, struct task *task, uint64_t tick_limit, struct stop *stop) {
    return run_within(engine, task, tick_limit, false, stop);
}

static int run_to_tick(struct engine *engine, struct task *task, uint64_t ticks,
                       struct stop *stop) {
    return run_within(engine, task, ticks, true, stop);
}

/* A loop with no tick may take millions of passes to reach its state, so the code itself compares.
 */
static int run_to_state(struct engine *engine, struct task *task, const struct position *position,
                        struct stop *stop) {
    size_t count = 0;
    AUTO_FREE struct probe_condition *conditions =
        alloc_zeroed((position->word_count + GENERAL_REGISTERS) * sizeof *conditions);
    for (const struct watched_word *word = position->words; count < position->word_count; word++)
        conditions[count++] = (struct probe_condition){word->address, word->value, word->size};
    for (int i = 0; i < GENERAL_REGISTERS; i++)
        conditions[count++] = (struct probe_condition){
            task_low(task, RUNTIME_SPILL(i)), position->registers->general[i], sizeof(uint64_t)};
    struct probe probe = probe_at(position->pc, conditions, count);
    TRY(buffer_attach(engine->runtime, task));
    struct runtime_data *data = task->space->buffer->data;
    uint64_t allowed = data->arrivals_left = position->last_arrival - stop->passes;
    code_map_set_probe(task, &probe.instrument);
    int status = run(engine, task, position->ticks + 1, stop);
    code_map_set_probe(task, NULL);
    TRY(status);
    /* Only a watchpoint stops the task at the probe before that has counted. */
    stop->passes += allowed - data->arrivals_left -
                    (task->registers.pc == position->pc && !stop->watched.length);
    return 0;
}

static int advance(struct engine *engine, struct task *task, const struct position *position,
                   struct stop *stop) {
    if (task->ticks < position->ticks)
        return run_to_tick(engine, task, position->ticks, stop);
    if (position->arrivals || task->registers.pc == position->pc)
        return stepper_step(engine, task, stop);
    return run_to_state(engine, task, position, stop);
}

const struct backend translated_backend = {
    .add_task = add_task,
    .start_image = start_image,
    .set_free = set_free,
    .run = run,
    .run_to_tick = run_to_tick,
    .step = stepper_step,
    .advance = advance,
};
