/* reprise extract: writes a part of a recording as a trace of its own. */
#include "report/extract/extract.h"

#include <errno.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/ending.h"
#include "cli/index.h"
#include "cli/process_choice.h"
#include "cli/scan.h"
#include "cli/traces.h"
#include "outline/place.h"

enum { LEAST_SECONDS_FOR_SNAPSHOTS = 2 };

enum { OPTION_PROCESS, OPTION_FROM, OPTION_TO, OPTION_OUTPUT, OPTION_COUNT };
static const struct command_option options[OPTION_COUNT] = {
    [OPTION_PROCESS] = PROCESS_OPTION("take only this process, from its last exec or fork, and "
                                      "those that share memory with it"),
    [OPTION_FROM] = {.long_name = "from",
                     .value_name = "PLACE",
                     .help = "start at this event, time or exact place"},
    [OPTION_TO] = {.long_name = "to", .value_name = "PLACE", .help = "end at this one"},
    [OPTION_OUTPUT] = {.short_name = 'o',
                       .long_name = "output-trace-dir",
                       .value_name = "DIR",
                       .help = "write the new trace to this folder, which must be new or empty"},
};

static volatile sig_atomic_t ending_signal;

static void note_signal(int number) {
    ending_signal = number;
}

static void catch_signals(sighandler_t handler) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
        if (signal(numbers[i], handler) == SIG_IGN)
            signal(numbers[i], SIG_IGN);
}

/* An extract is cut at events, and so reaches out to hold an exact place. */
static int read_bound(const struct arguments *arguments, size_t option,
                      const struct extract_options *settings, uint64_t *event) {
    struct place place = {.event = *event};
    uint64_t events = settings->outline->events;
    TRY(arguments_place(arguments, option, &place));
    TRY(place_settle(&place, settings->outline, settings->replay.reader, option == OPTION_FROM));
    *event =
        place.event + (option == OPTION_TO && place.kind == PLACE_EXACT && place.event < events);
    return 0;
}

static int choose(const struct arguments *arguments, struct extract_options *settings) {
    const struct outline *outline = settings->outline;
    const char *wanted = arguments_value(arguments, OPTION_PROCESS);
    if (outline->processes.count == 0)
        return error_set(ENODATA, "%s ends before its program started; record it again",
                         settings->replay.path);
    settings->from = 1;
    settings->to = outline->events;
    TRY(read_bound(arguments, OPTION_FROM, settings, &settings->from));
    TRY(read_bound(arguments, OPTION_TO, settings, &settings->to));
    if (settings->to < settings->from)
        return arguments_reject(arguments, "--from, at event %lu, comes after --to, at event %lu",
                                settings->from, settings->to);
    if (!wanted)
        return 0;
    struct process_choice choice;
    TRY(process_choose(outline, wanted, &choice));
    settings->process =
        outline_process_at(outline, choice.id, choice.first_event ?: settings->from);
    return 0;
}

static void report(const struct extract_options *settings, const struct outline *made) {
    AUTO_FREE char *name = text_escape(settings->folder);
    size_t count = made->processes.count;
    printf("%s has %zu process%s, from event %lu to event %lu of the recording\n", name, count,
           count == 1 ? "" : "es", settings->from, settings->to);
    if (settings->process && count > 1)
        log_message("process %u comes with the others of its family, which share memory; "
                    "'reprise ps' lists them",
                    settings->process->id);
}

static int extract(const struct arguments *arguments, struct extract_options *settings) {
    TRY(choose(arguments, settings));
    catch_signals(note_signal);
    TRY(extract_trace(settings));
    catch_signals(SIG_DFL); /* It is whole now, and the rest only makes it quicker to open. */
    struct outline made = {0};
    if (index_trace(settings->folder, LEAST_SECONDS_FOR_SNAPSHOTS * (uint64_t)NS_PER_SECOND,
                    &made) < 0)
        log_message("warning: the extract is whole, but slow to open without 'reprise index': %s",
                    error_message());
    report(settings, &made);
    outline_free(&made);
    return 0;
}

static int run(const struct arguments *arguments) {
    AUTO_FREE char *path = NULL, *cache = traces_cache_folder(), *store = traces_store_folder();
    struct outline outline = {0};
    struct extract_options settings = {.replay.setup.cache_folder = cache,
                                       .outline = &outline,
                                       .folder = arguments_value(arguments, OPTION_OUTPUT),
                                       .store = store,
                                       .is_cancelled = &ending_signal};
    if (!settings.folder || !*settings.folder)
        return arguments_reject(arguments, "name the new trace's folder with -o DIR");
    TRY(traces_open(arguments->operands[0], &settings.replay.reader, &path));
    settings.replay.path = path;
    int status = scan_outline(settings.replay.reader, &outline);
    if (status == 0)
        status = extract(arguments, &settings);
    outline_free(&outline);
    tracefmt_reader_close(settings.replay.reader);
    return status < 0 && ending_signal ? end_like_program(ending_signal) : status;
}

const struct command extract_command = {
    .name = "extract",
    .summary = "write a process or a stretch of time as a trace of its own",
    .operands = "-o DIR [TRACE]",
    .description =
        "Writes a trace that needs nothing of the original, to attach to a bug report. With -p it "
        "has nothing of other processes, unless they share memory with that one. It still has all "
        "of that process's memory and environment, and a fork's memory is a copy of its parent's. "
        "Packed sources and debug files go with it. TRACE defaults to the latest.\n"
        "A PLACE is an event (4711), a time (12.5s, 1m30s, or -10s from the end), or an exact "
        "place as gdb's 'when' prints it.",
    .max_operands = 1,
    .options = options,
    .option_count = OPTION_COUNT,
    .run = run,
};
