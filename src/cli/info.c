/* reprise info: what a trace's header and summary say. */
#include <inttypes.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/trace_error.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/traces.h"
#include "engine/stand_in.h"
#include "syscall/effects.h"

enum { OPTION_JSON, OPTION_COUNT };
static const struct command_option options[OPTION_COUNT] = {
    [OPTION_JSON] = {.long_name = "json", .help = "print one JSON object"},
};

static const char *const tick_kinds[] = {
    [TRACEFMT_TICKS_NONE] = "none",
    [TRACEFMT_TICKS_BRANCHES] = "branches",
    [TRACEFMT_TICKS_EVENT] = "event",
};

static json_t *json_count(uint64_t count) {
    return json_integer((json_int_t)count);
}

static bool is_portable(const struct tracefmt_header *header) {
    return header->intercepts & TRACEFMT_INTERCEPT_VARIANCES;
}

static void needs_to_json(json_t *info, struct tracefmt_reader *reader) {
    struct cpu_needs needs = stand_in_needs(reader);
    enum cpu_level level = cpu_features_level(needs.features);
    cpu_features extra = needs.features & ~cpu_features_of_level(level);
    json_t *names = json_array();
    for (const char *name; (name = cpu_features_take(&extra));)
        json_array_append_new(names, json_string(name));
    json_object_set_new(info, "cpu_level", json_string(cpu_level_names[level]));
    json_object_set_new(info, "cpu_extra_features", names);
    json_object_set_new(info, "cpu_needs_known", json_boolean(needs.are_known));
    json_object_set_new(info, "cpu_approximations",
                        needs.are_known ? json_boolean(needs.has_approximations) : json_null());
    json_object_set_new(info, "portable",
                        json_boolean(is_portable(tracefmt_reader_header(reader))));
}

struct snapshots {
    uint64_t count, bytes;
};

/* Those that cannot be read count as none. */
static struct snapshots count_snapshots(const char *path) {
    struct tracefmt_snapshot_list list;
    struct tracefmt_error error;
    tracefmt_snapshot_list(path, &list, &error);
    struct snapshots snapshots = {.count = list.count};
    tracefmt_snapshot_list_free(&list);
    tracefmt_snapshot_measure(path, &snapshots.bytes, &error);
    return snapshots;
}

/* What the first event says of the whole trace. Each is NULL unless it has that effect. */
struct marks {
    const struct tracefmt_effect *chaos, *origin;
};

/* They live as long as the reader stays there. */
static struct marks find_marks(struct tracefmt_reader *reader) {
    const struct tracefmt_event *first;
    struct tracefmt_error error;
    if (tracefmt_reader_next(reader, &first, &error) <= 0)
        return (struct marks){0};
    return (struct marks){effect_find(first, TRACEFMT_EFFECT_CHAOS),
                          effect_find(first, TRACEFMT_EFFECT_ORIGIN)};
}

static json_t *origin_to_json(const struct tracefmt_header *header,
                              const struct tracefmt_effect *origin) {
    json_t *object = json_object();
    json_object_set_new(object, "start_ns", json_count(header->start_ns - origin->origin.wall_ns));
    json_object_set_new(object, "event", json_count(origin->origin.event));
    json_object_set_new(object, "wall_ns", json_count(origin->origin.wall_ns));
    return object;
}

/* NULL if the recorder left none in the trace. */
static char *find_messages(const char *path) {
    AUTO_FREE char *file = alloc_printf("%s/" TRACEFMT_MESSAGES, path);
    return access(file, F_OK) == 0 ? alloc_printf("%s", file) : NULL;
}

static void print_json(const char *path, struct tracefmt_reader *reader,
                       const struct tracefmt_summary *summary) {
    const struct tracefmt_header *header = tracefmt_reader_header(reader);
    struct marks marks = find_marks(reader);
    bool has_ticks = header->tick_kind != TRACEFMT_TICKS_NONE;
    json_t *info = json_object();
    json_object_set_new(info, "path", json_from_text(path));
    json_object_set_new(info, "format_version", json_count(header->format_version));
    json_object_set_new(info, "recorder", json_from_text(header->recorder));
    json_object_set_new(info, "command", json_from_texts(header->command, header->command_count));
    json_object_set_new(info, "directory", json_from_text(header->directory));
    json_object_set_new(info, "start_ns", json_count(header->start_ns));
    json_object_set_new(info, "wall_ns", json_count(summary->wall_ns));
    json_object_set_new(info, "counter", json_from_text(header->counter));
    json_object_set_new(info, "event",
                        *header->event ? json_from_text(header->event) : json_null());
    json_object_set_new(info, "tick_kind", json_string(tick_kinds[header->tick_kind]));
    json_object_set_new(info, "chaos_seed",
                        marks.chaos ? json_count(marks.chaos->chaos.seed) : json_null());
    json_object_set_new(info, "extracted_from",
                        marks.origin ? origin_to_json(header, marks.origin) : json_null());
    needs_to_json(info, reader);
    json_object_set_new(info, "complete", json_boolean(summary->complete));
    json_object_set_new(info, "recording", json_boolean(tracefmt_reader_is_live(reader)));
    json_object_set_new(info, "ring", json_boolean(tracefmt_reader_is_ring(reader)));
    json_object_set_new(info, "events", json_count(summary->events));
    json_object_set_new(info, "ticks", has_ticks ? json_count(summary->ticks) : json_null());
    json_object_set_new(info, "threads", json_count(summary->threads));
    json_object_set_new(info, "processes", json_count(summary->processes));
    AUTO_FREE char *messages = find_messages(path);
    json_object_set_new(info, "messages", messages ? json_from_text(messages) : json_null());
    struct snapshots snapshots = count_snapshots(path);
    json_object_set_new(info, "snapshots", json_count(snapshots.count));
    json_object_set_new(info, "snapshot_bytes", json_count(snapshots.bytes));
    json_set_ending(info, summary->status);
    json_print(stdout, info);
}

/* Frees `value`. */
static void print_field(const char *label, char *value) {
    AUTO_FREE char *shown = text_escape(value);
    printf("%-10s %s\n", label, shown);
    free(value);
}

static char *describe_start(uint64_t start_ns) {
    time_t seconds = (time_t)(start_ns / 1000000000);
    char text[64];
    strftime(text, sizeof text, "%F %T %z", localtime(&seconds));
    return alloc_printf("%s", text);
}

static char *describe_ticks(const struct tracefmt_header *header, uint64_t ticks) {
    if (header->tick_kind == TRACEFMT_TICKS_NONE)
        return alloc_printf("not counted");
    bool branches = header->tick_kind == TRACEFMT_TICKS_BRANCHES;
    return alloc_printf("%" PRIu64 " (%s)", ticks,
                        branches ? "conditional branches" : header->event);
}

static char *describe_needs(struct tracefmt_reader *reader) {
    const struct tracefmt_header *header = tracefmt_reader_header(reader);
    struct cpu_needs needs = stand_in_needs(reader);
    enum cpu_level level =
        cpu_features_level(needs.features & (needs.are_known ? UINT64_MAX : UNWATCHED_FEATURES));
    AUTO_FREE char *more = cpu_features_list(needs.features & ~cpu_features_of_level(level));
    const char *kind = is_portable(header)                             ? "any Intel or AMD CPU"
                       : header->intercepts & TRACEFMT_INTERCEPT_CPUID ? "a CPU"
                                                                       : "the recorded CPU model,";
    const char *link = needs.are_known ? " with " : ", perhaps with ";
    return alloc_printf(
        "%s of level %s%s%s%s", kind, cpu_level_names[level], *more ? link : "", more,
        needs.has_approximations ? ", whose approximations are the recorded one's" : "");
}

static void print_text(const char *path, struct tracefmt_reader *reader,
                       const struct tracefmt_summary *summary) {
    const struct tracefmt_header *header = tracefmt_reader_header(reader);
    struct marks marks = find_marks(reader);
    print_field("trace", alloc_printf("%s", path));
    print_field("command", text_quote_command(header->command, header->command_count));
    print_field("directory", alloc_printf("%s", header->directory));
    print_field("started", describe_start(header->start_ns));
    print_field("duration", alloc_printf("%.3f s", (double)summary->wall_ns / 1e9));
    print_field("program", summary->status < 0 ? alloc_printf("does not end in the trace")
                                               : text_wait_status((int)summary->status));
    print_field("complete", alloc_printf("%s", summary->complete ? "yes"
                                               : tracefmt_reader_is_live(reader)
                                                   ? "no, it is still being recorded"
                                                   : "no"));
    char *messages = find_messages(path);
    if (messages)
        print_field("messages", messages);
    print_field("counter", *header->event ? alloc_printf("%s (%s)", header->counter, header->event)
                                          : alloc_printf("%s", header->counter));
    if (marks.chaos)
        print_field("chaos", alloc_printf("seed %" PRIu64, marks.chaos->chaos.seed));
    if (marks.origin) {
        AUTO_FREE char *start = describe_start(header->start_ns - marks.origin->origin.wall_ns);
        print_field(tracefmt_reader_is_ring(reader) ? "kept" : "extracted",
                    alloc_printf("from event %" PRIu64 ", %.3f s into a trace started %s",
                                 marks.origin->origin.event,
                                 (double)marks.origin->origin.wall_ns / 1e9, start));
    }
    print_field("needs", describe_needs(reader));
    print_field("events", alloc_printf("%" PRIu64, summary->events));
    print_field("ticks", describe_ticks(header, summary->ticks));
    print_field("threads", alloc_printf("%" PRIu64, summary->threads));
    print_field("processes", alloc_printf("%" PRIu64, summary->processes));
    struct snapshots snapshots = count_snapshots(path);
    if (snapshots.count)
        print_field("snapshots", alloc_printf("%" PRIu64 " (%.1f MiB)", snapshots.count,
                                              (double)snapshots.bytes / (1 << 20)));
    print_field("format", alloc_printf("version %" PRIu32 ", written by %s", header->format_version,
                                       header->recorder));
}

static int run(const struct arguments *arguments) {
    struct tracefmt_reader *reader;
    AUTO_FREE char *path = NULL;
    TRY(traces_open(arguments->operands[0], &reader, &path));
    struct tracefmt_summary summary;
    struct tracefmt_error error;
    int status = tracefmt_reader_summary(reader, &summary, &error);
    if (status < 0)
        error_from_trace(&error);
    else if (arguments_value(arguments, OPTION_JSON))
        print_json(path, reader, &summary);
    else
        print_text(path, reader, &summary);
    tracefmt_reader_close(reader);
    return status;
}

const struct command info_command = {
    .name = "info",
    .summary = "describe a trace",
    .operands = "[TRACE]",
    .description =
        "Prints what was recorded, when and with which counter, how it ended, which CPU "
        "it needs, and the "
        "totals of events, ticks, threads, processes and snapshots. TRACE defaults to the latest.",
    .max_operands = 1,
    .options = options,
    .option_count = OPTION_COUNT,
    .run = run,
};
