/* reprise races: finds the data races of a recording. */
#include "report/races/races.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/process_choice.h"
#include "cli/scan.h"
#include "cli/trace_progress.h"
#include "cli/traces.h"

enum { OPTION_PROCESS, OPTION_SUPPRESSIONS, OPTION_JSON, OPTION_COUNT };
enum { EXIT_FOUND = 1 };

static const struct command_option options[OPTION_COUNT] = {
    [OPTION_PROCESS] = PROCESS_OPTION("report only races that this process has a part in"),
    [OPTION_SUPPRESSIONS] = {.long_name = "suppressions",
                             .value_name = "FILE",
                             .help = "leave out what this ThreadSanitizer suppression file "
                                     "matches; by default the one in TSAN_OPTIONS"},
    [OPTION_JSON] = {.long_name = "json", .help = "print JSON"},
};

static json_t *text_or_null(const char *text) {
    return text ? json_from_text(text) : json_null();
}

static json_t *describe_frames(const struct race_access *access, size_t first, size_t end) {
    json_t *frames = json_array();
    for (size_t i = first; i < end; i++) {
        const struct race_frame *frame = &access->frames.items[i];
        json_array_append_new(frames,
                              json_pack("{so so so so}", "function", text_or_null(frame->function),
                                        "file", text_or_null(frame->file), "line",
                                        frame->line ? json_integer(frame->line) : json_null(),
                                        "module", text_or_null(frame->module)));
    }
    return frames;
}

static json_t *describe_access(const struct race_access *access) {
    if (!access->thread)
        return json_null();
    AUTO_FREE char *place = place_text(&access->place);
    return json_pack("{ss sI sI ss so so}", "place", place, "thread", (json_int_t)access->thread,
                     "process", (json_int_t)access->process, "kind", race_kind_name(access->kind),
                     "frames", describe_frames(access, access->own_frame, access->frames.count),
                     "library_frames", describe_frames(access, 0, access->own_frame));
}

static void print_json(const struct races *races, const char *trace) {
    json_t *list = json_array();
    vec_each (race, &races->found) {
        AUTO_FREE char *address = alloc_printf("%#lx", race->address);
        AUTO_FREE char *command = race_debug_command(&race->accesses[1], trace);
        json_array_append_new(list,
                              json_pack("{ss so ss s[oo] so so}", "address", address, "variable",
                                        text_or_null(race->variable), "memory", race->memory,
                                        "accesses", describe_access(&race->accesses[0]),
                                        describe_access(&race->accesses[1]), "allocation",
                                        describe_access(&race->allocation), "command",
                                        json_from_text(command)));
    }
    json_print(stdout, json_pack("{so sI so}", "races", list, "suppressed",
                                 (json_int_t)races->suppressed, "left_out",
                                 json_from_texts((const char *const *)races->left_out.items,
                                                 races->left_out.count)));
}

static void print_text(const struct races *races, const char *trace) {
    vec_each (race, &races->found) {
        fputs(race > races->found.items ? "\n" : "", stdout);
        race_print(stdout, race, trace);
    }
    fflush(stdout);
}

static void log_summary(const struct races *races) {
    size_t count = races->found.count;
    vec_each (phrase, &races->left_out)
        log_message("left out: %s", *phrase);
    AUTO_FREE char *suppressed = alloc_printf(", and %zu suppressed", races->suppressed);
    if (count > 0)
        log_message("%zu data race%s found%s", count, count == 1 ? "" : "s",
                    races->suppressed ? suppressed : "");
    else
        log_message("no data race found%s%s", races->left_out.count ? " in the rest" : "",
                    races->suppressed ? suppressed : "");
}

static int report(const struct arguments *arguments, const struct race_options *settings) {
    struct races races;
    struct trace_progress progress;
    trace_progress_start_replay(&progress, settings->replay.reader);
    int status = races_find(settings, &races);
    trace_progress_end(&progress);
    if (status == REPLAY_DIVERGED)
        status = error_set(EPROTO, "the replay has diverged, so its races are not known");
    if (status == REPLAY_MATCHED) {
        (arguments_value(arguments, OPTION_JSON) ? print_json : print_text)(
            &races, arguments->operands[0] ?: settings->replay.path);
        log_summary(&races);
        status = races.found.count > 0 ? EXIT_FOUND : 0;
    }
    races_free(&races);
    return status;
}

static int search_trace(const struct arguments *arguments, struct race_options *settings,
                        struct outline *outline) {
    const char *wanted = arguments_value(arguments, OPTION_PROCESS);
    const char *rules = arguments_value(arguments, OPTION_SUPPRESSIONS);
    TRY(rules ? suppressions_read(&settings->suppressions, rules)
              : suppressions_read_default(&settings->suppressions));
    TRY(races_prepare(&settings->replay));
    AUTO_FREE char *cache = traces_cache_folder();
    settings->replay.setup.cache_folder = cache;
    TRY(scan_outline(settings->replay.reader, outline));
    if (outline->processes.count == 0)
        return error_hint(error_set(ENODATA, "the trace ends before its program starts"),
                          "record it again");
    if (wanted)
        TRY(process_choose(outline, wanted, &settings->process));
    return report(arguments, settings);
}

static int run(const struct arguments *arguments) {
    struct outline outline = {0};
    struct race_options settings = {.replay.outline = &outline};
    AUTO_FREE char *path = NULL;
    TRY(traces_open(arguments->operands[0], &settings.replay.reader, &path));
    settings.replay.path = path;
    int status = search_trace(arguments, &settings, &outline);
    suppressions_free(&settings.suppressions);
    outline_free(&outline);
    tracefmt_reader_close(settings.replay.reader);
    return status;
}

const struct command races_command = {
    .name = "races",
    .summary = "find the data races of a recording",
    .operands = "[TRACE]",
    .description =
        "Replays the trace, and reports each pair of accesses to the same memory, one of them a "
        "write, that no lock, atomic or system call puts in order. Each comes with both backtraces "
        "and the places for 'reprise debug -g'.\n"
        "The program needs no rebuild, only its debug information, and for C and C++ its sources. "
        "What cannot be judged is named, and is not reported.\n"
        "Exits 0 if it finds none, and 1 if it does. TRACE defaults to the latest.",
    .max_operands = 1,
    .options = options,
    .option_count = OPTION_COUNT,
    .run = run,
};
