/* event_list.h: what `stat` was asked to count. Each column is an event or a sum of events, and
 * each distinct kernel event is one member of the group that every thread gets. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/vec.h"
#include "counter/counter.h"

struct column {
    char *name;
    bool is_time;
    unsigned ticks;                        /* How often the sum names the engine's ticks. */
    unsigned members[COUNTER_GROUP_LIMIT]; /* The same for each member of the group. */
};

/* All zeros is an empty one. */
struct event_list {
    VEC(struct column) columns;
    struct counter_event group[COUNTER_GROUP_LIMIT];
    size_t group_size;
};

/* Adds the columns of "A,B+C". */
int event_list_parse(struct event_list *list, const char *text);
void event_list_free(struct event_list *list);

/* Whether some column needs ticks from an engine. */
bool event_list_has_ticks(const struct event_list *list);

/* The first member of the group that needs a PMU, or NULL. */
const struct counter_event *event_list_hardware_event(const struct event_list *list);

/* Takes ticks from a member of the group from now on, and not from an engine. */
int event_list_count_ticks_with(struct event_list *list, const struct counter_event *event);

/* A column's value, from the group's counts and the engine's ticks. */
uint64_t column_value(const struct column *column, const uint64_t *counts, size_t group_size,
                      uint64_t ticks);
