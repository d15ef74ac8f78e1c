/* clocks.h: what each thread knows to have happened before its present.
 *
 * A thread's time is its ticks, with a few low bits that count accesses since the last tick. So a
 * time also says where to find the access again. Each living thread has a slot in all vector
 * clocks. One that takes over a slot continues its time, as if it had joined the earlier tenant. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"

enum { TIME_TICK_SHIFT = 4, TIME_BITS = 44, SLOT_BITS = 11 };

struct vector_clock {
    VEC(uint64_t) of; /* By slot. */
};

/* One thread, for as long as it runs one program. */
struct actor {
    uint32_t id, process;
    uint64_t birth_event;
    uint64_t first_time, now;
    uint64_t released; /* The time of its latest release. */
    unsigned slot;
    bool has_ended;
    struct vector_clock known; /* Of the other slots. It passes to the next tenant. */
    struct actor *earlier;     /* In the slot. */
};

/* All zeros is an empty one. It owns its actors. */
struct slots {
    VEC(struct actor *) tenants;
};

/* The actor has happened after all that `parent` has done, unless that is NULL. Returns NULL if
 * living threads have all slots. */
struct actor *slots_add(struct slots *slots, struct actor *parent);
const struct actor *slots_find(const struct slots *slots, unsigned slot, uint64_t time);
void slots_free(struct slots *slots);

static inline bool actor_is_after(const struct actor *actor, unsigned slot, uint64_t time) {
    return slot == actor->slot ||
           (slot < actor->known.of.count && time <= actor->known.of.items[slot]);
}

void clock_join(struct vector_clock *clock, const struct vector_clock *other);

/* Adds what the actor knows, and its own past up to `time`. */
void clock_learn(struct vector_clock *clock, const struct actor *actor, uint64_t time);

static inline void actor_acquire(struct actor *actor, const struct vector_clock *clock) {
    clock_join(&actor->known, clock);
}

static inline void actor_release(struct actor *actor, struct vector_clock *clock) {
    clock_learn(clock, actor, actor->released = actor->now);
}
