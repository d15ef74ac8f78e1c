/* temper.h: the settings of a stretch of chaos.
 * No one setting finds every race, and a mixture of all of them finds few, so each run draws its
 * own. */
#pragma once

#include "engine/lottery.h"

struct temper {
    struct lottery_odds odds;
    double handover_rate; /* The same, just after calls that wake, make or signal a thread. */
    bool everywhere;      /* Also stop processes that seem to share nothing but system calls. */

    uint64_t longest_hold_ns;
    double familiarity;   /* A hold at arrival n is shorter, and ranks lower, by n to this power. */
    double spared_share;  /* Of the threads: their holds give way before any other's. */
    double suspicion;     /* The chance that one of two holds at the same word outranks all. */
    double impatience;    /* The chance that a hold waits for no timeout of the program's. */
    double most_patience; /* Otherwise it waits for fewer than so many. */
    bool always_waits;    /* Sit a hold out even if nothing in the program could end meanwhile. */

    bool is_fair;           /* Equal slices in turn: threads keep pace, as on a CPU each. */
    unsigned slice_bits;    /* The first slices are up to 2 to this power ticks long. */
    double keeps_priority;  /* The chance that a thread does so at the end of its slice. */
    uint64_t starvation_ns; /* A thread that has been passed over for this long comes first. */
};

enum { LONGEST_HOLD_NS = 1200000000, MOST_SLICE_BITS = 24 };

struct temper temper_draw(unsigned short random_state[3]);

bool draw_chance(unsigned short random_state[3], double chance);

/* Every order of magnitude between the two is as likely. */
double draw_magnitude(unsigned short random_state[3], double least, double most);
