#include "cli/stat_report.h"

#include "base/error.h"
#include "cli/json.h"

static void set_count(json_t *object, const char *key, uint64_t count) {
    json_object_set_new(object, key, json_integer((json_int_t)count));
}

static void set_column(json_t *object, const struct column *column, json_t *value) {
    json_t *key = json_from_text(column->name);
    json_object_set_new(object, json_string_value(key), value);
    json_decref(key);
}

static json_t *thread_counts(const struct ledger *ledger, const struct ledger_thread *thread) {
    json_t *counts = json_object();
    vec_each (column, &ledger->events->columns)
        set_column(counts, column, json_integer((json_int_t)ledger_value(ledger, thread, column)));
    return counts;
}

static void identify(json_t *object, const struct ledger_thread *thread) {
    set_count(object, "pid", thread->pid);
    set_count(object, "tid", thread->tid);
    json_object_set_new(object, "name", json_from_text(thread->name));
}

static json_t *threads_to_json(const struct ledger *ledger) {
    json_t *list = json_array();
    vec_each (entry, &ledger->threads) {
        const struct ledger_thread *thread = *entry;
        if (thread->coverage == COVERAGE_PENDING)
            continue;
        json_t *object = json_object();
        identify(object, thread);
        json_object_set_new(object, "complete", json_boolean(thread->coverage == COVERAGE_WHOLE));
        json_object_set_new(object, "counts", thread_counts(ledger, thread));
        json_array_append_new(list, object);
    }
    return list;
}

static json_t *spread_to_json(const struct stat_result *result, size_t column) {
    struct spread spread = stat_spread(result, column);
    json_t *values = json_array();
    for (size_t run = 0; run < result->runs; run++)
        json_array_append_new(values, json_integer((json_int_t)stat_total(result, run, column)));
    return json_pack("{sI sI sf so}", "min", (json_int_t)spread.min, "max", (json_int_t)spread.max,
                     "stddev", spread.deviation, "values", values);
}

void stat_print_json(FILE *out, const struct stat_request *request,
                     const struct stat_result *result) {
    json_t *document = json_object(), *totals = json_object(), *spreads = json_object();
    size_t columns = result->events.columns.count, words = 0;
    for (size_t i = 0; i < columns; i++) {
        const struct column *column = &result->events.columns.items[i];
        set_column(totals, column, json_integer((json_int_t)stat_spread(result, i).mean));
        set_column(spreads, column, spread_to_json(result, i));
    }
    while (request->argv && request->argv[words])
        words++;
    if (words)
        json_object_set_new(document, "command",
                            json_from_texts((const char *const *)request->argv, words));
    else
        set_count(document, "pid", request->pid);
    json_object_set_new(document, "counter",
                        result->counter ? json_string(result->counter) : json_null());
    json_object_set_new(document, "complete", json_boolean(!result->ledger.misses));
    set_count(document, "runs", result->runs);
    set_count(document, "elapsed_ns", stat_spread(result, columns).mean);
    json_object_set_new(document, "totals", totals);
    if (request->runs > 1)
        json_object_set(document, "spread", spreads);
    json_decref(spreads);
    json_object_set_new(document, "threads", threads_to_json(&result->ledger));
    json_print(out, document);
}

static json_t *group_to_json(const struct event_list *events) {
    json_t *names = json_array();
    for (size_t i = 0; i < events->group_size; i++)
        json_array_append_new(names, json_from_text(events->group[i].name));
    return names;
}

void stat_log_change(const struct ledger *ledger, enum ledger_change change,
                     const struct ledger_thread *thread) {
    static const char *const names[] = {[LEDGER_FORK] = "fork",
                                        [LEDGER_ATTACH] = "attach",
                                        [LEDGER_DETACH] = "detach",
                                        [LEDGER_MISS] = "miss"};
    json_t *line = json_pack("{ss}", "event", names[change]);
    identify(line, thread);
    if (change == LEDGER_FORK)
        set_count(line, "parent", thread->parent);
    else
        json_object_set_new(line, "group", group_to_json(ledger->events));
    if (change == LEDGER_MISS)
        json_object_set_new(line, "reason", json_from_text(error_message()));
    json_print_line(ledger->observer, line);
    fflush(ledger->observer);
}
