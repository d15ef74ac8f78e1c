/* state.h: what the three parts of chaos share. chaos.c keeps the temper and the threads,
 * turns.c says who runs and for how long, and places.c where a thread is held back. */
#pragma once

#include "record/chaos/chaos.h"
#include "record/chaos/holds.h"
#include "record/chaos/spin.h"

enum { NS_PER_STOP = 200000 }; /* About what a stop at a point costs in real time. */

struct contender {
    struct thread *thread;
    struct lottery_visit visit;
    uint64_t counted_ticks;
    uint64_t ready_since_ns; /* Or 0. */
    double luck;             /* From 0 to 1. */
    bool is_slow;            /* A turn of its has reached the limit in real time. */
    bool is_exposed;         /* More than its system calls can race with something. */
};

struct chaos {
    struct recorder *recorder;
    unsigned short *random_state;
    VEC(struct contender *) order;
    struct contender *newborn; /* Until its parent's call returns. */
    struct holds holds;
    struct lottery lottery;
    bool has_points;

    struct temper temper;
    uint64_t temper_start_ns, temper_start_stops, round_start_stops;
    bool has_tired;
    uint64_t slices, looks;
    struct map calls_made; /* By number. */

    uint64_t counted_events, settled_events;

    uint64_t turn_start_ns, turn_start_ticks;
    struct spin_watch watch;
    bool turn_spins, turn_yields, turn_began_alone;
    size_t spinning_turns; /* In a row. */
};

static inline bool chance(struct chaos *chaos, double probability) {
    return draw_chance(chaos->random_state, probability);
}

/* Changes the temper, or lowers its rates, when that is due. */
void chaos_review_temper(struct chaos *chaos);

void chaos_move_anywhere(struct chaos *chaos, struct contender *contender);

/* Brings the clock up to the work done, and the order up to the clock. */
void chaos_catch_up(struct chaos *chaos);

/* A thread that has been woken shows as ready only once the kernel has run it up to its stop. */
int chaos_let_sleepers_wake(struct chaos *chaos);

/* As lottery_run, but it pauses early if the thread spins while another waits. */
int chaos_run_watching(struct chaos *chaos, struct thread *thread, uint64_t tick_limit,
                       struct stop *stop);
