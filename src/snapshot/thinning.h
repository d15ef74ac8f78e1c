/* thinning.h: chooses which snapshots a trace can best do without. It only does the sums. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"

struct kept_snapshot {
    uint64_t event;
    uint32_t thread;
    uint64_t series;    /* The same for all of one family. */
    uint64_t replay_ns; /* From the start of that. */
    uint64_t taken_ns;
    uint64_t crash_ns; /* When its family next crashed, or 0. */
};

/* All zeros is an empty one. */
struct thinning {
    VEC(struct kept_snapshot) kept; /* By series, and then in order. */
};

void thinning_add(struct thinning *thinning, struct kept_snapshot snapshot);
void thinning_note_crash(struct thinning *thinning, uint64_t series, uint64_t now_ns);

/* Takes out the one whose loss leaves the smallest gap for its distance from the present or a
 * crash. Unless room `is_short`, that must be a gap that nobody minds. It spares any that was taken
 * at `now_ns`. */
bool thinning_take(struct thinning *thinning, uint64_t now_ns, bool is_short,
                   struct kept_snapshot *taken);
