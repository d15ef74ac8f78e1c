/* The figures here were tuned with scripts/bench-races. */
#include "record/chaos/temper.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"

#define MS 1000000

enum { DENSE_RATE = 3, DOGGED_HORIZON = 200, FAIR_SLICE_BITS = 16 };

#define DRAW_FROM(state, choices) (choices)[nrand48(state) % ARRAY_LENGTH(choices)]

bool draw_chance(unsigned short random_state[3], double chance) {
    return erand48(random_state) < chance;
}

double draw_magnitude(unsigned short random_state[3], double least, double most) {
    return least * pow(most / least, erand48(random_state));
}

/* How often a kind of point takes part. The fewer do, the likelier each hold is to be the one. */
static const double kind_chances[POINT_KINDS] = {
    [POINT_SYSCALL] = 0.35, [POINT_LOCK] = 0.3, [POINT_ATOMIC] = 0.8,
    [POINT_STORE] = 0.7,    [POINT_LOAD] = 0.6, [POINT_CALL] = 0.45,
};

static const double horizons[] = {1, 2, 4, 16, 64};
static const double familiarities[] = {0, 1, 1, 2};
static const uint64_t longest_holds[] = {
    4 * MS, 30 * MS, 100 * MS, 100 * MS, 300 * MS, 300 * MS, LONGEST_HOLD_NS, LONGEST_HOLD_NS,
};
static const double patiences[] = {2, 4, 4, 16, 100000};
static const double spared_shares[] = {0, 0.5, 0.7};
static const double priority_keeping[] = {0, 0.5, 0.9};

struct temper temper_draw(unsigned short random_state[3]) {
    struct temper temper = {0};
    /* Stopping at every new place suits a small program, and at a few of them a large one. */
    bool is_dense = draw_chance(random_state, 0.7);
    double rate = is_dense ? DENSE_RATE : draw_magnitude(random_state, 1.0 / 24, 1);
    for (int kind = 0; kind < POINT_KINDS; kind++)
        if (draw_chance(random_state, kind_chances[kind]))
            temper.odds.rates[kind] = rate;
    temper.odds.horizon = is_dense ? 1 : DRAW_FROM(random_state, horizons);
    if (draw_chance(random_state, 0.4))
        temper.handover_rate = draw_magnitude(random_state, 1.0 / 8, 1);
    temper.everywhere = draw_chance(random_state, 0.25);
    temper.longest_hold_ns = DRAW_FROM(random_state, longest_holds);
    bool is_dogged = is_dense && draw_chance(random_state, 0.25); /* For a loop's last pass. */
    temper.odds.slow_horizon = is_dogged ? DOGGED_HORIZON : temper.odds.horizon;
    temper.familiarity = is_dogged ? 0 : DRAW_FROM(random_state, familiarities);
    temper.suspicion = draw_chance(random_state, 0.5) ? 0.6 : 0;
    temper.impatience = draw_chance(random_state, 0.4) ? 0.6 : 0;
    temper.most_patience = DRAW_FROM(random_state, patiences);
    temper.always_waits = draw_chance(random_state, 0.06);
    temper.spared_share = is_dense && !is_dogged ? 0 : DRAW_FROM(random_state, spared_shares);
    temper.is_fair = draw_chance(random_state, is_dense ? 0.1 : 0.3);
    temper.slice_bits = draw_chance(random_state, 0.75)
                            ? MOST_SLICE_BITS
                            : 3 + nrand48(random_state) % (MOST_SLICE_BITS - 3);
    temper.keeps_priority = DRAW_FROM(random_state, priority_keeping);
    if (temper.is_fair) {
        temper.slice_bits = FAIR_SLICE_BITS;
        temper.keeps_priority = 0;
    }
    temper.starvation_ns = (uint64_t)draw_magnitude(random_state, 5 * MS, 200 * MS);
    return temper;
}
