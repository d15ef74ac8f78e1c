/* reprise profile: counts every instruction and branch of a recording. */
#include "report/profile/profile.h"

#include <errno.h>
#include <libgen.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/tally.h"
#include "base/trace_error.h"
#include "cli/command.h"
#include "cli/process_choice.h"
#include "cli/report_file.h"
#include "cli/scan.h"
#include "cli/trace_progress.h"
#include "cli/traces.h"

enum {
    OPTION_FORMAT,
    OPTION_OUTPUT,
    OPTION_BINARY,
    OPTION_PROCESS,
    OPTION_FROM,
    OPTION_TO,
    OPTION_LIMIT,
    OPTION_COUNTER,
    OPTION_STATS,
    OPTION_COUNT
};
enum { EXIT_DIVERGED = 1, TERMINAL_ROWS = 30 };

static const struct command_option options[OPTION_COUNT] = {
    [OPTION_FORMAT] = {.long_name = "format",
                       .value_name = "FORMAT",
                       .help = "text (the default), folded, lcov or bolt"},
    [OPTION_OUTPUT] = {.short_name = 'o',
                       .long_name = "output",
                       .value_name = "FILE",
                       .help = "write to FILE, not to standard output"},
    [OPTION_BINARY] = {.long_name = "binary",
                       .value_name = "PATH",
                       .help = "report on this program or library only"},
    [OPTION_PROCESS] = PROCESS_OPTION("count this process only"),
    [OPTION_FROM] = {.long_name = "from",
                     .value_name = "EVENT",
                     .help = "count only what ran after this event"},
    [OPTION_TO] = {.long_name = "to",
                   .value_name = "EVENT",
                   .help = "count only what ran before this event"},
    [OPTION_LIMIT] = {.long_name = "limit",
                      .value_name = "N",
                      .help = "list N functions, or all for 0; by default 30 on a terminal"},
    [OPTION_COUNTER] = {.long_name = "counter",
                        .value_name = "C",
                        .help = "replay with soft (the default) or step, its slow reference"},
    [OPTION_STATS] = {.long_name = "stats", .help = "say where reprise's own time went"},
};

static int choose_format(const struct arguments *arguments, const struct profile_format **format) {
    static const struct profile_format *const formats[] = {&text_format, &folded_format,
                                                           &lcov_format, &bolt_format};
    const char *name = arguments_value(arguments, OPTION_FORMAT);
    for (size_t i = 0; i < ARRAY_LENGTH(formats); i++) {
        *format = formats[i];
        if (!name || strcmp(name, formats[i]->name) == 0)
            return 0;
    }
    return arguments_reject(arguments, "unknown format '%s'; choose text, folded, lcov or bolt",
                            name);
}

static int choose_engine(const struct arguments *arguments, struct replay_options *replay) {
    const char *counter = arguments_value(arguments, OPTION_COUNTER);
    const struct tracefmt_header *header = tracefmt_reader_header(replay->reader);
    if (!counter || strcmp(counter, "auto") == 0)
        counter = "soft";
    if (strcmp(counter, "soft") != 0 && strcmp(counter, "step") != 0)
        return arguments_reject(arguments, "'%s' cannot count a profile; choose soft or step",
                                counter);
    if (header->tick_kind == TRACEFMT_TICKS_EVENT)
        return error_hint(error_set(EINVAL,
                                    "the trace's ticks are counts of the event %s, so it cannot be "
                                    "replayed for a profile",
                                    header->event),
                          "record with '--counter soft'");
    return setup_for_replay(&replay->setup, counter, replay->reader);
}

static int choose_events(const struct arguments *arguments, uint64_t events,
                         struct profile_options *settings) {
    TRY(arguments_number(arguments, OPTION_FROM, 0, events, &settings->from_event));
    TRY(arguments_number(arguments, OPTION_TO, 1, events, &settings->to_event));
    if (settings->to_event && settings->to_event <= settings->from_event)
        return arguments_reject(arguments, "--to %lu is not after --from %lu", settings->to_event,
                                settings->from_event);
    return 0;
}

/* The file is left alone until the report is whole, but a bad name should not cost a replay. */
static int check_writable(const char *path) {
    if (!path || access(path, W_OK) == 0)
        return 0;
    AUTO_FREE char *copy = errno == ENOENT ? alloc_printf("%s", path) : NULL;
    return copy && access(dirname(copy), W_OK) == 0 ? 0
                                                    : error_from_errno("cannot write '%s'", path);
}

static int write_report(struct profile *profile, const char *path) {
    if (!path)
        return profile->options->format->write(profile, stdout);
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *draft = alloc_checked(open_memstream(&text, &size));
    int status = profile->options->format->write(profile, draft);
    alloc_checked(fclose(draft) == 0 ? text : NULL);
    TRY(status);
    struct report_file report = {.path = path};
    TRY(report_file_open(&report));
    fwrite(text, 1, size, report.file);
    return report_file_close(&report, 0);
}

static int profile_process(const struct arguments *arguments, struct profile_options *settings,
                           const struct outline *outline) {
    const char *wanted = arguments_value(arguments, OPTION_PROCESS);
    if (outline->processes.count == 0)
        return error_hint(error_set(ENODATA, "the trace ends before its program starts"),
                          "record it again");
    const struct outline_process *process = outline->processes.items[0];
    if (wanted) {
        TRY(process_choose(outline, wanted, &settings->process));
        process = outline_process_at(outline, settings->process.id, settings->process.first_event);
    }
    settings->program = process->image->path;
    if (settings->format->takes_one_binary && !settings->binary) {
        settings->binary = settings->program;
        log_message("the profile is of %s; --binary chooses another", settings->binary);
    }
    struct profile profile;
    struct trace_progress progress;
    trace_progress_start_replay(&progress, settings->replay.reader);
    int verdict = profile_collect(settings, &profile);
    trace_progress_end(&progress);
    if (verdict == REPLAY_MATCHED)
        verdict = write_report(&profile, arguments_value(arguments, OPTION_OUTPUT));
    profile_free(&profile);
    return verdict == REPLAY_DIVERGED ? EXIT_DIVERGED : verdict;
}

static int profile_trace(const struct arguments *arguments, struct profile_options *settings,
                         struct outline *outline) {
    struct tracefmt_summary summary;
    struct tracefmt_error error;
    if (tracefmt_reader_summary(settings->replay.reader, &summary, &error) < 0)
        return error_from_trace(&error);
    TRY(choose_events(arguments, summary.events, settings));
    TRY(choose_engine(arguments, &settings->replay));
    AUTO_FREE char *cache = traces_cache_folder();
    settings->replay.setup.cache_folder = cache;
    TRY(scan_outline(settings->replay.reader, outline));
    int status = profile_process(arguments, settings, outline);
    if (status == 0 && !summary.complete && !settings->to_event)
        log_message("the trace is incomplete, so the profile ends at event %lu", summary.events);
    return status;
}

static int run(const struct arguments *arguments) {
    const char *output = arguments_value(arguments, OPTION_OUTPUT);
    struct outline outline = {0};
    struct profile_options settings = {
        .outline = &outline,
        .replay = {.quiet = true},
        .binary = arguments_value(arguments, OPTION_BINARY),
        .row_limit = !output && isatty(STDOUT_FILENO) ? TERMINAL_ROWS : 0,
    };
    TRY(choose_format(arguments, &settings.format));
    TRY(arguments_number(arguments, OPTION_LIMIT, 0, UINT32_MAX, &settings.row_limit));
    TRY(check_writable(output));
    AUTO_FREE char *path = NULL;
    TRY(traces_open(arguments->operands[0], &settings.replay.reader, &path));
    settings.replay.path = path;
    int status = profile_trace(arguments, &settings, &outline);
    outline_free(&outline);
    if (arguments_value(arguments, OPTION_STATS))
        tally_log();
    tracefmt_reader_close(settings.replay.reader);
    return status;
}

const struct command profile_command = {
    .name = "profile",
    .summary = "count every instruction, call and branch of a recording",
    .operands = "[TRACE]",
    .description =
        "Replays the trace, checking it as replay does, and reports exactly what ran.\n"
        "text lists functions by instructions, and the most evenly split branches. folded gives "
        "call stacks for flame graphs, lcov gives coverage for genhtml, and bolt gives one "
        "binary's "
        "branches for 'perf2bolt --pa'.\n"
        "Exits 0 with a report, also of an incomplete trace, and 1 if the replay diverged. TRACE "
        "defaults to the latest.",
    .max_operands = 1,
    .options = options,
    .option_count = OPTION_COUNT,
    .run = run,
};
