/* reprise timeline: when each thread ran and waited, for Perfetto. */
#include "report/timeline.h"

#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/process_choice.h"
#include "cli/report_file.h"
#include "cli/scan.h"
#include "cli/traces.h"

enum { OPTION_OUTPUT, OPTION_PROCESS, OPTION_COUNT };
static const struct command_option options[OPTION_COUNT] = {
    [OPTION_OUTPUT] = {'o', "output", "FILE", .help = "write it here, or with - to stdout"},
    [OPTION_PROCESS] = PROCESS_OPTION("show only this process"),
};

struct drawing {
    FILE *out;
    struct timeline *timeline;
};

static bool add_event(void *context, const struct tracefmt_event *event) {
    struct drawing *drawing = context;
    timeline_add(drawing->timeline, event);
    return !ferror(drawing->out);
}

/* Even after damage, the events before it make a file that can be opened. */
static int draw(struct tracefmt_reader *reader, struct process_choice process, FILE *out) {
    struct drawing drawing = {out, timeline_begin(out, process)};
    int status = scan_trace(reader, add_event, &drawing);
    timeline_end(drawing.timeline);
    return status;
}

static int write_timeline(const struct arguments *arguments, struct tracefmt_reader *reader,
                          const char *path) {
    struct process_choice process;
    TRY(process_choose_in_trace(path, arguments_value(arguments, OPTION_PROCESS), &process));
    struct report_file report = {.path = arguments_value(arguments, OPTION_OUTPUT)};
    if (strcmp(report.path, "-") == 0)
        return draw(reader, process, stdout);
    TRY(report_file_open(&report));
    TRY(report_file_close(&report, draw(reader, process, report.file)));
    log_message("wrote %s; open it at https://ui.perfetto.dev", report.path);
    return 0;
}

static int run(const struct arguments *arguments) {
    if (!arguments_value(arguments, OPTION_OUTPUT))
        return arguments_reject(arguments, "timeline needs -o FILE, such as -o timeline.json");
    struct tracefmt_reader *reader;
    AUTO_FREE char *path = NULL;
    TRY(traces_open(arguments->operands[0], &reader, &path));
    int status = write_timeline(arguments, reader, path);
    tracefmt_reader_close(reader);
    return status;
}

const struct command timeline_command = {
    .name = "timeline",
    .summary = "show when each thread ran and waited, for Perfetto",
    .operands = "-o FILE [TRACE]",
    .description =
        "Writes Chrome trace JSON with a track for each thread: slices for its running "
        "and its blocking calls, and marks for signals, forks, execs and exits. Processes "
        "that ran at once are also shown in lanes. Each slice has its event number, for 'reprise "
        "debug -g'. Nothing is replayed. TRACE "
        "defaults to the latest.",
    .max_operands = 1,
    .options = options,
    .option_count = OPTION_COUNT,
    .run = run,
};
