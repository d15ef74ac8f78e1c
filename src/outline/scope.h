/* scope.h: the part of a trace that some families need, and the rule for what belongs to it.
 *
 * It has its threads' events, and other events for the sake of some of their effects. Objects that
 * cannot change are in no family. Whoever follows a scope declares one when it is first mapped. */
#pragma once

#include "outline/outline.h"

struct scope_part {
    const struct family *family;
    uint64_t last_event; /* After it, the family is out of the scope. */
};

/* All zeros is the whole trace. With an outline it has only its parts, one for each family. */
struct scope {
    const struct outline *outline; /* Of the whole trace. */
    VEC(struct scope_part) parts;
    /* Once it is settled. */
    struct map by_family, by_last_event;
    VEC(struct event_range) ranges;
};

/* Adds the family up to that event, and up to their forks those that it stems from. */
void scope_add(struct scope *scope, const struct family *family, uint64_t last_event);

/* Makes the answers as quick for many parts as for few. No part may be added afterwards. */
void scope_settle(struct scope *scope);
void scope_free(struct scope *scope);

bool scope_has_family(const struct scope *scope, const struct family *family, uint64_t event);

/* Whether it has the thread on its way up to that event. */
bool scope_has_thread(const struct scope *scope, uint64_t id, uint64_t event);

/* `effect` is one of the event's. A SPAWN or an IMAGE goes by the space that it leads to. So does
 * all that follows an IMAGE. */
bool scope_has_effect(const struct scope *scope, const struct tracefmt_event *event,
                      const struct tracefmt_effect *effect);

/* Whether it has the event's thread, or any of its effects. */
bool scope_has_event(const struct scope *scope, const struct tracefmt_event *event);

/* The first event from `event` on that it may have, or 0 if there is none. */
uint64_t scope_next_event(const struct scope *scope, uint64_t event);

/* Whether that event is the last of some part. */
bool scope_shrinks_after(const struct scope *scope, uint64_t event);
