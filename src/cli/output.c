/* reprise output: what the program wrote, wherever it went. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/log.h"
#include "base/progress.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/output_lines.h"
#include "cli/process_choice.h"
#include "cli/scan.h"
#include "cli/trace_progress.h"
#include "cli/traces.h"
#include "syscall/table.h"

enum { OPTION_PROCESS, OPTION_FD, OPTION_RAW, OPTION_JSON, OPTION_COUNTER, OPTION_COUNT };
enum { EXIT_DIVERGED = 1 };

static const struct command_option options[OPTION_COUNT] = {
    [OPTION_PROCESS] = PROCESS_OPTION("show only this process"),
    [OPTION_FD] = {.long_name = "fd", .value_name = "N", .help = "show only this descriptor"},
    [OPTION_RAW] = {.long_name = "raw", .help = "print the very bytes, and nothing else"},
    [OPTION_JSON] = {.long_name = "json", .help = "print a JSON array, with an object per call"},
    [OPTION_COUNTER] = {.long_name = "counter",
                        .value_name = "C",
                        .help = "replay with pmu, soft, step or none, not the recorded counter"},
};

/* What a pass without a replay can tell. */
struct survey {
    struct outline outline;
    struct write_filter filter;
    uint64_t first_event, last_event;
    uint64_t low_descriptors; /* A bit for each below 64 that the process wrote to. */
};

static bool survey_event(void *context, const struct tracefmt_event *event) {
    struct survey *survey = context;
    struct program_write write;
    if (!writes_recognise(&survey->outline, (struct write_filter){survey->filter.process, -1},
                          event, &write))
        return true;
    if (survey->filter.fd < 0 || survey->filter.fd == write.fd) {
        survey->first_event = survey->first_event ?: event->number;
        survey->last_event = event->number;
    }
    if (write.fd >= 0 && write.fd < 64)
        survey->low_descriptors |= 1ull << write.fd;
    return true;
}

static void explain_silence(const struct survey *survey) {
    AUTO_FREE char *who = survey->filter.process.id
                              ? alloc_printf("process %" PRIu32, survey->filter.process.id)
                              : alloc_printf("the program");
    char others[256] = "", *end = others;
    for (int fd = 0; fd < 64; fd++)
        if (survey->low_descriptors >> fd & 1)
            end += sprintf(end, "%s%d", end == others ? "; it wrote to " : ", ", fd);
    if (survey->filter.fd < 0)
        log_message("%s wrote nothing", who);
    else
        log_message("%s wrote nothing to descriptor %d%s", who, survey->filter.fd, others);
}

struct printer {
    bool raw, json;
    uint64_t calls;
    struct output_lines lines;
};

static void begin_json(const struct printer *printer, const struct program_write *write) {
    const struct tracefmt_event *event = write->event;
    json_t *object = json_pack("{sI sI sI ss si so? sI}", "event", (json_int_t)event->number, "pid",
                               (json_int_t)write->process->id, "tid", (json_int_t)event->task,
                               "call", syscall_row(event->code)->name, "fd", write->fd, "file",
                               write->destination ? json_from_text(write->destination) : NULL,
                               "size", (json_int_t)write->size);
    fputs(printer->calls ? ",\n" : "\n", stdout);
    json_print_unclosed(stdout, object);
    fputs(write->bytes ? ",\"data\":\"" : ",\"data\":null", stdout);
}

static void print_json(const struct printer *printer, const struct program_write *write) {
    if (write->offset == 0)
        begin_json(printer, write);
    if (write->bytes)
        json_print_unquoted(stdout, write->bytes, write->length);
    if (write->offset + write->length == write->size)
        fputs(write->bytes ? "\"}" : "}", stdout);
}

static int print_write(void *context, const struct program_write *write) {
    struct printer *printer = context;
    if (printer->raw && write->bytes)
        progress_make_way(STDOUT_FILENO, write->bytes, write->length);
    else
        progress_make_way(STDOUT_FILENO, printer->json ? "}" : "\n", 1);
    if (printer->json)
        print_json(printer, write);
    else if (!printer->raw)
        output_lines_add(&printer->lines, write);
    else if (write->bytes)
        fwrite(write->bytes, 1, write->length, stdout);
    else
        log_message("warning: the %zu bytes of event %" PRIu64 " are not in the trace", write->size,
                    write->event->number);
    printer->calls++;
    return ferror(stdout) ? error_set(EIO, "cannot write to standard output") : 0;
}

static int replay(const struct arguments *arguments, const char *path, const struct survey *survey,
                  struct printer *printer) {
    struct replay_options settings = {.path = path, .outline = &survey->outline};
    AUTO_FREE char *cache = traces_cache_folder();
    TRY(traces_open(path, &settings.reader, NULL));
    int status = setup_for_replay(&settings.setup, arguments_value(arguments, OPTION_COUNTER),
                                  settings.reader);
    settings.setup.cache_folder = cache;
    struct trace_progress progress;
    trace_progress_start_replay(&progress, settings.reader);
    if (status == 0)
        status = writes_replay(settings, survey->filter, survey->first_event, survey->last_event,
                               print_write, printer);
    trace_progress_end(&progress);
    tracefmt_reader_close(settings.reader);
    return status == REPLAY_DIVERGED ? EXIT_DIVERGED : status;
}

/* What came before any damage is still shown. */
static int show(const struct arguments *arguments, struct tracefmt_reader *reader, const char *path,
                struct write_filter filter) {
    struct survey survey = {.filter = filter};
    struct printer printer = {.raw = arguments_value(arguments, OPTION_RAW),
                              .json = arguments_value(arguments, OPTION_JSON)};
    int damage = scan_trace(reader, survey_event, &survey), status = 0;
    AUTO_FREE struct error *cause = error_save();
    if (printer.json)
        fputs("[", stdout);
    if (survey.last_event)
        status = replay(arguments, path, &survey, &printer);
    else if (damage == 0)
        explain_silence(&survey);
    outline_free(&survey.outline);
    output_lines_end(&printer.lines);
    if (printer.json)
        puts(printer.calls ? "\n]" : "]");
    if (status == 0)
        error_restore(&cause);
    return status ?: damage;
}

static int run(const struct arguments *arguments) {
    uint64_t fd = UINT64_MAX;
    TRY(arguments_number(arguments, OPTION_FD, 0, INT_MAX, &fd));
    if (arguments_value(arguments, OPTION_RAW) && arguments_value(arguments, OPTION_JSON))
        return arguments_reject(arguments, "give --raw or --json, not both");
    struct write_filter filter = {.fd = fd == UINT64_MAX ? -1 : (int)fd};
    struct tracefmt_reader *reader;
    AUTO_FREE char *path = NULL;
    TRY(traces_open(arguments->operands[0], &reader, &path));
    int status =
        process_choose_in_trace(path, arguments_value(arguments, OPTION_PROCESS), &filter.process);
    if (status == 0)
        status = show(arguments, reader, path, filter);
    tracefmt_reader_close(reader);
    return status;
}

const struct command output_command = {
    .name = "output",
    .summary = "show what was written to pipes, sockets and files",
    .operands = "[TRACE]",
    .description =
        "Replays the recording and shows what its processes wrote to any descriptor, "
        "such as the messages that a test runner swallowed. Each line has the event in "
        "which it began, for 'reprise debug -g'. Lines marked '|' are the program's, and "
        "those marked '>' say where they went. Exits 1 if the replay diverges. TRACE "
        "defaults to the latest.",
    .max_operands = 1,
    .options = options,
    .option_count = OPTION_COUNT,
    .run = run,
};
