/* lottery.h: pauses tasks at randomly chosen arrivals at switch points, and favours rare ones.
 * An engine has such points only after lottery_add_points.
 *
 * A task is paused only at its first arrival at that pc since its last tick or event, so replay can
 * find the place as it is. The caller must log an event whenever it changes tasks. */
#pragma once

#include "engine/engine.h"
#include "translate/points.h"

/* Arrival n at a point is chosen at about its kind's rate, and from `horizon` on at
 * rate * horizon / n. So a hot loop costs few stops. A point that has much work between its
 * arrivals is slow, and cheap to follow for longer. */
struct lottery_odds {
    double rates[POINT_KINDS];
    double horizon, slow_horizon;
};

struct lottery {
    struct lottery_odds odds;
    unsigned short random_state[3];
    unsigned round;                      /* Changes with the odds. */
    uint32_t *first_chosen[POINT_KINDS]; /* For each slot, once a kind is used in this round. */
    uint64_t stops;                      /* In all rounds. */
};

/* The point that a task is at. All zeros is none. */
struct lottery_visit {
    tracee_address pc;
    uint32_t slot, arrival;
    double horizon; /* That of the point. */
    bool chosen;
};

/* For a new engine that offers instruments. */
void lottery_add_points(struct engine *engine);

/* Starts a round, in which all points count their arrivals anew. */
void lottery_start(struct lottery *lottery, const struct lottery_odds *odds, uint64_t seed);
void lottery_free(struct lottery *lottery);

/* Enters the points of the task's space, of the kinds below `kinds`, in this round, unless they are
 * in it. The task must not have run since its last event. */
int lottery_enter(struct lottery *lottery, struct task *task, enum point_kind kinds);

/* As engine_run, but it may also pause `at_point`, at a chosen arrival. Each task keeps its own
 * visit. */
int lottery_run(struct lottery *lottery, struct engine *engine, struct task *task,
                struct lottery_visit *visit, uint64_t tick_limit, struct stop *stop);
