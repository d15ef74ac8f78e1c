/* plan.h: cuts a trace into pieces that replay without each other.
 * Every event belongs to exactly one piece, by the family that its thread runs up to it in. */
#pragma once

#include "replay/starts.h"

struct piece {
    struct start *start;              /* Or NULL, if it starts from execs alone. */
    uint64_t first_event, last_event; /* Of its own. */
    uint64_t cost_ns;                 /* A guess. */
    VEC(struct scope_part) parts;
    struct map families; /* Its own. It replays any others only to come to a fork. */
    VEC(struct tracefmt_snapshot_label) checks; /* The plan's labels, in order. */
};

struct plan {
    const struct outline *outline;
    struct starts starts;     /* Those to cut at and to check. */
    VEC(struct piece) pieces; /* In the order of their first events. */
    uint64_t cost_ns;
};

/* The caller has set the first two fields. `grain_ns` is the least that is worth a piece. Nothing
 * after `last_event` is replayed. Returns false if one replay of the whole is as good. */
bool plan_make(struct plan *plan, unsigned cpus, uint64_t grain_ns, uint64_t last_event);
void plan_free(struct plan *plan);

bool plan_piece_owns(const struct plan *plan, const struct piece *piece, uint32_t thread,
                     uint64_t event);
