/* moment.h: names any point between two instructions of a replay, so that it can be found again.
 *
 * Work grows with every tick, every pass of a loop that has no tick, and every event. The point
 * just after one of those is an anchor: its work names it, and it can be reached at full speed.
 * Any other point is a way from the last anchor. One point can have several such names.
 *
 * Nobody knows the work that leads up to a snapshot without replaying it. So each begins an epoch,
 * with a round number. Work leaps to just short of that on arrival at the snapshot's event. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* About as many ticks as take the time of an event, so that work is a rough measure of time. */
enum { EVENT_WORK = 1024 };

#define EPOCH_WORK (1UL << 50)

/* Some instructions, and then on to the first point with these registers. A trap that stops code at
 * full speed knows no more of where it is. */
struct leg {
    const struct leg *earlier; /* Or NULL. */
    uint64_t steps, pc, register_hash;
};

struct moment {
    uint64_t work;  /* At the anchor. */
    uint64_t event; /* The next. */
    bool arrived;   /* Only the event's effects are still to come. The rest is then unused. */
    bool has_leapt; /* It has arrived at the last event of an epoch, which makes it an anchor. */
    bool has_leg;
    struct leg leg; /* The last. */
    uint64_t steps; /* After that. */
};

static inline bool moment_is_anchor(const struct moment *moment) {
    return moment->has_leapt || (!moment->arrived && !moment->has_leg && moment->steps == 0);
}

/* The work after the leap that ends the epoch with this work. */
static inline uint64_t work_after_leap(uint64_t work) {
    return (work / EPOCH_WORK + 1) * EPOCH_WORK - EVENT_WORK;
}

/* Stands for the first anchor that has this much work, or has this as its next event. */
struct goal {
    uint64_t work, event;
};

#define ENDLESS_WORK (1UL << 62)
#define NO_GOAL ((struct goal){ENDLESS_WORK, UINT64_MAX})

static inline struct goal goal_at_work(uint64_t work) {
    return (struct goal){work, UINT64_MAX};
}

static inline struct goal goal_at_event(uint64_t event) {
    return (struct goal){ENDLESS_WORK, event};
}

static inline bool moment_has_reached(const struct moment *moment, struct goal goal) {
    return moment->work >= goal.work || moment->event >= goal.event;
}
