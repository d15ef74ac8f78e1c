/* bounds.h: puts places in order. Two that follow the same tick can have different forms, so one
 * of them, the bound, keeps the way from that tick. */
#pragma once

#include "replay/session.h"

struct bound {
    struct place place; /* Not a time. */
    /* The way: its instructions, and how often it has passed each point, by both its names. */
    uint32_t thread;
    uint64_t steps;
    struct map passed;
    uint64_t pc, pc_and_hash; /* The names of its end. */
};

static inline bool bound_needs_way(const struct bound *bound) {
    return bound->place.kind == PLACE_EXACT && !bound->place.arrived &&
           (bound->place.ticks || bound->place.steps || bound->place.pc);
}

/* It chooses the place's process, and moves the session. It fails if there is no such place. */
int bound_find_way(struct bound *bound, struct session *session, const struct outline *outline);

/* Call it right after that, for comparing with where watchpoints have stopped. Translated code has
 * nothing for a no-op or for some jumps, so such a stop can be ahead of those or past them. */
int bound_pass_idle_code(struct bound *bound, struct session *session);
void bound_free(struct bound *bound);

/* For an exact place. The result is below 0 if that comes before the bound. */
int bound_compare(const struct bound *bound, const struct place *place);
