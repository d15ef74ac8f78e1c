#include "measure/event_list.h"

#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"

/* Returns the event's place in the group. */
static int add_member(struct event_list *list, const struct counter_event *event) {
    for (size_t i = 0; i < list->group_size; i++)
        if (memcmp(&list->group[i].attr, &event->attr, sizeof event->attr) == 0)
            return (int)i;
    if (list->group_size == COUNTER_GROUP_LIMIT)
        return error_hint(error_set(E2BIG, "more than %d different events", COUNTER_GROUP_LIMIT),
                          "split them over several runs");
    list->group[list->group_size] = *event;
    return (int)list->group_size++;
}

static int add_term(struct event_list *list, struct column *column, const char *name,
                    bool *is_time) {
    *is_time = false;
    if (strcmp(name, "ticks") == 0) {
        column->ticks++;
        return 0;
    }
    struct counter_event event;
    TRY(counter_event_parse(name, &event));
    int member = add_member(list, &event);
    TRY(member);
    column->members[member]++;
    *is_time = counter_event_is_time(&event);
    return 0;
}

static int add_column(struct event_list *list, const char *name, const char *whole_text) {
    vec_each (existing, &list->columns)
        if (strcmp(existing->name, name) == 0)
            return 0;
    struct column column = {0};
    AUTO_FREE char *terms = alloc_printf("%s", name);
    for (char *rest = terms, *term; (term = strsep(&rest, "+"));) {
        if (!*term)
            return error_hint(error_set(EINVAL, "an event's name is missing in '%s'", whole_text),
                              "write A,B or A+B");
        bool is_time;
        TRY(add_term(list, &column, term, &is_time));
        if (term != terms && is_time != column.is_time)
            return error_hint(error_set(EINVAL, "'%s' adds a time to a count", name),
                              "separate them with ','");
        column.is_time = is_time;
    }
    column.name = alloc_printf("%s", name);
    vec_push(&list->columns, column);
    return 0;
}

int event_list_parse(struct event_list *list, const char *text) {
    AUTO_FREE char *names = alloc_printf("%s", text);
    for (char *rest = names, *name; (name = strsep(&rest, ","));)
        TRY(add_column(list, name, text));
    return 0;
}

void event_list_free(struct event_list *list) {
    vec_each (column, &list->columns)
        free(column->name);
    vec_free(&list->columns);
}

bool event_list_has_ticks(const struct event_list *list) {
    vec_each (column, &list->columns)
        if (column->ticks)
            return true;
    return false;
}

const struct counter_event *event_list_hardware_event(const struct event_list *list) {
    for (size_t i = 0; i < list->group_size; i++)
        if (counter_event_needs_pmu(&list->group[i]))
            return &list->group[i];
    return NULL;
}

int event_list_count_ticks_with(struct event_list *list, const struct counter_event *event) {
    int member = add_member(list, event);
    TRY(member);
    vec_each (column, &list->columns) {
        column->members[member] += column->ticks;
        column->ticks = 0;
    }
    return 0;
}

uint64_t column_value(const struct column *column, const uint64_t *counts, size_t group_size,
                      uint64_t ticks) {
    uint64_t value = column->ticks * ticks;
    for (size_t i = 0; i < group_size; i++)
        value += column->members[i] * counts[i];
    return value;
}
