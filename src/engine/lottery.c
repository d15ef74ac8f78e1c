/* A countdown skips arrivals unseen, so nobody knows whether the one at which it runs out is the
 * first since a tick. It therefore runs out one arrival early, and stays open: the next arrival is
 * the first if there has been a tick, or a change of task, between the two. */
#include "engine/lottery.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "engine/backend.h"
#include "tracee/memory.h"
#include "tracee/space.h"

enum { NEVER = 0, FARTHEST_ARRIVAL = INT32_MAX, FIRST_DRAWS = 1024, SLOW_TICKS = 64 };

struct slot {
    unsigned round;
    uint32_t next_stop, next_chosen; /* Numbers of arrivals. */
    bool is_open;                    /* No arrival has gone unseen since the last stop. */
    bool is_quick;
    uint32_t last_stop;
    pid_t passed_by;    /* The last task to be stepped past it, */
    uint64_t passed_at; /* and its ticks then. */
};

struct point_slots {
    unsigned rounds[POINT_KINDS]; /* In which each kind was entered. */
    struct slot of[POINT_SLOTS];
};

void lottery_add_points(struct engine *engine) {
    engine->bare_client.instrument = &switch_points;
}

void lottery_free(struct lottery *lottery) {
    for (int kind = 0; kind < POINT_KINDS; kind++) {
        free(lottery->first_chosen[kind]);
        lottery->first_chosen[kind] = NULL;
    }
}

void lottery_start(struct lottery *lottery, const struct lottery_odds *odds, uint64_t seed) {
    lottery_free(lottery);
    lottery->odds = *odds;
    lottery->round++;
    memcpy(lottery->random_state, &seed, sizeof lottery->random_state);
}

/* Inverts the sum of the rates, which grows as n up to the horizon and as log n from there. */
static uint32_t choose_after(struct lottery *lottery, enum point_kind kind, uint32_t arrival,
                             double horizon) {
    double past = arrival / horizon;
    double sum = (past <= 1 ? past : 1 + log(past)) -
                 log(1 - erand48(lottery->random_state)) / (lottery->odds.rates[kind] * horizon);
    if (!(sum < log(FARTHEST_ARRIVAL)))
        return NEVER;
    double next = fmax(ceil(horizon * (sum <= 1 ? sum : exp(sum - 1))), arrival + 1.0);
    return next < FARTHEST_ARRIVAL ? (uint32_t)next : NEVER;
}

/* A system call is an event, so every arrival at one is a first. */
static uint32_t stop_ahead_of(enum point_kind kind, uint32_t arrival, uint32_t chosen) {
    return chosen == NEVER || kind == POINT_SYSCALL || chosen == arrival + 1 ? chosen : chosen - 1;
}

/* Each slot takes one of a few draws, since a draw for each would take milliseconds. */
static uint32_t *choose_first(struct lottery *lottery, enum point_kind kind) {
    uint32_t draws[FIRST_DRAWS], *first = alloc_zeroed(POINT_SLOTS_PER_KIND * sizeof *first);
    for (size_t i = 0; i < FIRST_DRAWS; i++)
        draws[i] = choose_after(lottery, kind, 0, lottery->odds.horizon);
    for (size_t i = 0; i < POINT_SLOTS_PER_KIND; i++)
        first[i] = draws[nrand48(lottery->random_state) / (INT32_MAX / FIRST_DRAWS + 1)];
    return first;
}

static int enter_kind(struct lottery *lottery, struct task *task, enum point_kind kind) {
    uint32_t countdowns[POINT_SLOTS_PER_KIND], **first = &lottery->first_chosen[kind];
    if (!*first)
        *first = choose_first(lottery, kind);
    for (size_t i = 0; i < POINT_SLOTS_PER_KIND; i++)
        countdowns[i] = stop_ahead_of(kind, 0, (*first)[i]);
    task->space->point_slots->rounds[kind] = lottery->round;
    return memory_write(task, task_low(task, POINT_COUNTDOWN((size_t)kind * POINT_SLOTS_PER_KIND)),
                        countdowns, sizeof countdowns);
}

static struct point_slots *slots_of(struct task *task) {
    if (!task->space->point_slots)
        task->space->point_slots = alloc_zeroed(sizeof(struct point_slots));
    return task->space->point_slots;
}

int lottery_enter(struct lottery *lottery, struct task *task, enum point_kind kinds) {
    for (enum point_kind kind = 0; kind < kinds; kind++)
        if (lottery->odds.rates[kind] > 0 && slots_of(task)->rounds[kind] != lottery->round)
            TRY(enter_kind(lottery, task, kind));
    return 0;
}

/* Returns NULL for a countdown that is left from another round, or from before a fork. */
static struct slot *find_slot(const struct lottery *lottery, struct task *task, uint32_t number) {
    enum point_kind kind = number / POINT_SLOTS_PER_KIND;
    if (slots_of(task)->rounds[kind] != lottery->round)
        return NULL;
    struct slot *slot = &slots_of(task)->of[number];
    if (slot->round != lottery->round) {
        uint32_t chosen = lottery->first_chosen[kind][number % POINT_SLOTS_PER_KIND];
        uint32_t stop = stop_ahead_of(kind, 0, chosen);
        *slot = (struct slot){lottery->round, stop, chosen, .is_open = stop == 1};
    }
    return slot;
}

/* Fills in the visit, and returns the slot's next countdown. */
static uint32_t judge(struct lottery *lottery, struct task *task, struct lottery_visit *visit) {
    enum point_kind kind = visit->slot / POINT_SLOTS_PER_KIND;
    struct slot *slot = find_slot(lottery, task, visit->slot);
    if (!slot || slot->next_chosen == NEVER)
        return NEVER;
    visit->arrival = slot->next_stop;
    if (slot->passed_by == task->tid)
        slot->is_quick =
            (task->ticks - slot->passed_at) / (visit->arrival - slot->last_stop) < SLOW_TICKS;
    slot->last_stop = visit->arrival;
    visit->horizon = slot->is_quick ? lottery->odds.horizon : lottery->odds.slow_horizon;
    if (visit->arrival == slot->next_chosen) {
        visit->chosen =
            kind == POINT_SYSCALL ||
            (slot->is_open && (slot->passed_by != task->tid || slot->passed_at != task->ticks));
        slot->next_chosen = choose_after(lottery, kind, visit->arrival, visit->horizon);
    }
    slot->next_stop = stop_ahead_of(kind, visit->arrival, slot->next_chosen);
    slot->is_open = slot->next_stop == visit->arrival + 1;
    if (slot->next_stop == NEVER)
        return NEVER;
    /* No step takes a system call, so the task comes through its point once more. */
    return slot->next_stop - visit->arrival + (kind == POINT_SYSCALL);
}

static int take_stop(struct lottery *lottery, struct task *task, struct lottery_visit *visit) {
    lottery->stops++;
    *visit = (struct lottery_visit){.pc = task->registers.pc};
    TRY(memory_read_all(task, task_low(task, POINT_LAST_SLOT), &visit->slot, sizeof visit->slot));
    visit->slot %= POINT_SLOTS; /* The program can write there. */
    uint32_t countdown = judge(lottery, task, visit);
    return memory_write(task, task_low(task, POINT_COUNTDOWN(visit->slot)), &countdown,
                        sizeof countdown);
}

/* Steps the task past the point that it is at, if any. */
static int leave_point(const struct lottery *lottery, struct engine *engine, struct task *task,
                       struct lottery_visit *visit, struct stop *stop) {
    struct lottery_visit left = *visit;
    *visit = (struct lottery_visit){0};
    *stop = (struct stop){.kind = STOP_PAUSED};
    if (left.pc != task->registers.pc || left.slot / POINT_SLOTS_PER_KIND == POINT_SYSCALL)
        return 0;
    if (traps_has_breakpoint(engine->traps, left.pc)) { /* A step would pass it. */
        stop->kind = STOP_BREAKPOINT;
        return 0;
    }
    struct slot *slot = find_slot(lottery, task, left.slot);
    if (slot) {
        slot->passed_by = task->tid;
        slot->passed_at = task->ticks;
    }
    struct tracefmt_registers before = task->registers;
    TRY(engine_step(engine, task, stop));
    /* The kernel cannot tell here, and a signal that came during a hold belongs at the point. */
    if (stop->kind == STOP_SIGNAL && task->registers.pc == before.pc &&
        memcmp(task->registers.general, before.general, sizeof before.general) == 0)
        stop->moved = false;
    if (stop->kind == STOP_BEFORE_SYSCALL) /* The code has changed meanwhile. */
        stop->kind = STOP_PAUSED;
    return 0;
}

/* How far `soft` overshoots a limit depends on what its cache has, which no seed fixes. */
static int run_to_limit(struct engine *engine, struct task *task, uint64_t tick_limit,
                        struct stop *stop) {
    return engine_offers(engine, OFFERS_CHEAP_PAUSES) && tick_limit != NO_TICK_LIMIT
               ? engine_run_to_tick(engine, task, tick_limit, stop)
               : engine_run(engine, task, tick_limit, stop);
}

int lottery_run(struct lottery *lottery, struct engine *engine, struct task *task,
                struct lottery_visit *visit, uint64_t tick_limit, struct stop *stop) {
    bool moved = false;
    do {
        TRY(leave_point(lottery, engine, task, visit, stop));
        moved |= stop->moved;
        if (stop_is_quiet(stop))
            TRY(run_to_limit(engine, task, tick_limit, stop));
        moved |= stop->moved;
        if (stop->at_point)
            TRY(take_stop(lottery, task, visit));
    } while (stop->at_point && !visit->chosen);
    stop->moved = moved;
    return 0;
}
