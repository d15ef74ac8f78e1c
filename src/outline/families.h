/* families.h: which address spaces must be replayed together. docs/internals/families.md has why.
 *
 * A space lasts from the fork or exec that makes it to its last user's exit or exec. A family is
 * the spaces and mutable objects that are tied, at any time in the events so far, by a mapping or
 * by a fork that passed on shared memory. It starts either from execs alone, or from one fork.
 * A new event can merge two families and free one, so hold on to a space instead. */
#pragma once

#include "outline/images.h"

/* Both ends are in it. */
struct event_range {
    uint64_t first, last;
};

struct outline_process;

struct outline_space {
    size_t index;         /* Among the outline's spaces, which are in the order of their birth. */
    uint64_t first_event; /* Its fork or exec. */
    uint64_t last_event;  /* The exit or exec of its last user. Until then 0. */
    const struct outline_space *parent;    /* What a fork copied, or NULL after an exec. */
    const struct outline_process *process; /* The one for which it was made. */
    uint64_t first_ticks; /* After an exec, all of its thread's ticks up to that event. Else 0. */
    struct family *family;
    struct outline_space *next; /* In the family. */

    bool has_forked;      /* Not kept in the index. */
    size_t users;         /* Living threads. */
    struct space *shared; /* Only the mappings that would tie a fork to it, or NULL. */
};

struct family {
    /* Its first space. If that has a parent, it is the only root. Otherwise the roots are all the
     * spaces that have none. */
    const struct outline_space *eldest;
    struct outline_space *spaces;   /* A list in no order, by `next`. */
    struct outline_object *objects; /* The same, of its mutable ones. */
    size_t members;                 /* In both lists. */

    /* In order, few, and never empty. No event outside them concerns the family: none is by its
     * threads, makes one of its spaces, changes its objects, or aims an effect at its threads. */
    VEC(struct event_range) ranges;
    uint64_t widest_bridge; /* A gap of up to this many events is left inside a range. */
};

/* All zeros is an empty one. */
struct families {
    VEC(struct outline_space *) spaces;
};

/* ---- Questions. outline.h finds the space of a thread or process. ---- */

/* Once the effects of that event are done. */
static inline bool family_space_is_alive(const struct outline_space *space, uint64_t event) {
    return space->first_event <= event && (!space->last_event || event < space->last_event);
}

/* What is alive at an event, in the order of birth. Call family_members_free afterwards. */
struct family_members {
    VEC(const struct outline_space *) spaces;
    VEC(const struct outline_object *) objects;
};
struct family_members family_members_at(const struct family *family, uint64_t event);
void family_members_free(struct family_members *members);

/* The first event from `event` on that may concern the family, or 0 if there is none. */
uint64_t family_next_event(const struct family *family, uint64_t event);

static inline uint64_t family_last_event(const struct family *family) {
    return family->ranges.items[family->ranges.count - 1].last;
}

/* ---- For outline_add. Events come in order. ---- */

/* Adds a space with no users, after an exec if `parent` is NULL. */
struct outline_space *families_add_space(struct families *families,
                                         const struct outline_space *parent, uint64_t event);
void families_leave_space(struct outline_space *space, uint64_t event);

/* For an effect on the space's mappings. `object` is the one that a MAP or REBIND names, if any. */
void families_follow_mapping(struct outline_space *space, const struct tracefmt_effect *effect,
                             struct outline_object *object);

void family_open_range(struct family *family, uint64_t event);

/* Notes that the event concerns the family. */
static inline void family_touch(struct family *family, uint64_t event) {
    struct event_range *latest = &family->ranges.items[family->ranges.count - 1];
    if (event - latest->last <= family->widest_bridge)
        latest->last = event;
    else
        family_open_range(family, event);
}

/* ---- For loading ---- */

/* With no family it founds one that has no ranges yet. */
struct outline_space *families_restore_space(struct families *families, struct family *family);
void families_restore_shared(struct outline_space *space, uint64_t start, uint64_t length,
                             int advice);
void family_add_object(struct family *family, struct outline_object *object);

void families_free(struct families *families);
