/* reprise stat: exact counts for a program and its descendants. */
#include <errno.h>
#include <limits.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/ending.h"
#include "cli/report_file.h"
#include "cli/stat_report.h"
#include "cli/traces.h"

enum {
    OPTION_EVENT,
    OPTION_COUNTER,
    OPTION_REPEAT,
    OPTION_NO_INHERIT,
    OPTION_PID,
    OPTION_JSON,
    OPTION_OUTPUT,
    OPTION_LOG,
    OPTION_COUNT
};
static const struct command_option options[OPTION_COUNT] = {
    [OPTION_EVENT] = {'e', "event", "EVENT,...",
                      .help = "what to count (default: task-clock and page-faults, and with a PMU "
                              "cycles and instructions)"},
    [OPTION_COUNTER] = {0, "counter", "C",
                        .help = "what counts 'ticks': auto (the default), pmu, soft or step",
                        .choices = "auto pmu soft step"},
    [OPTION_REPEAT] = {'r', "repeat", "RUNS", .help = "run it RUNS times, and show the spread"},
    [OPTION_NO_INHERIT] = {0, "no-inherit", .help = "count the first process's threads only"},
    [OPTION_PID] = {'p', "pid", "PID", .help = "attach to a running tree, until Ctrl-C or its end"},
    [OPTION_JSON] = {0, "json", .help = "print JSON to standard output"},
    [OPTION_OUTPUT] = {'o', "output", "FILE", .help = "write the table or the JSON to FILE"},
    [OPTION_LOG] = {0, "log", "FILE",
                    .help = "write forks, attaches, detaches and misses to FILE as JSON lines"},
};

enum { MOST_RUNS = 1000000 };

static int read_request(const struct arguments *arguments, struct stat_request *request) {
    uint64_t pid = 0, runs = 1;
    TRY(arguments_number(arguments, OPTION_PID, 1, INT_MAX, &pid));
    TRY(arguments_number(arguments, OPTION_REPEAT, 1, MOST_RUNS, &runs));
    if (!pid == !arguments->operand_count)
        return arguments_reject(arguments, "give either a program to run or -p PID");
    if (pid && runs > 1)
        return arguments_reject(arguments, "-r needs a program to run again, and not -p");
    *request = (struct stat_request){.argv = pid ? NULL : arguments->operands,
                                     .pid = (pid_t)pid,
                                     .counter = arguments_value(arguments, OPTION_COUNTER),
                                     .runs = runs,
                                     .inherit = !arguments_value(arguments, OPTION_NO_INHERIT)};
    return 0;
}

static int read_events(const struct arguments *arguments, struct event_list *events) {
    vec_each (given, &arguments->given)
        if (given->option == OPTION_EVENT)
            TRY(event_list_parse(events, given->value));
    return events->columns.count ? 0 : event_list_parse(events, stat_default_events());
}

static int measure_and_report(const struct arguments *arguments, struct report_file *report,
                              struct report_file *log, struct stat_result *result) {
    struct stat_request request = {0};
    TRY(read_request(arguments, &request));
    AUTO_FREE char *cache_folder = traces_cache_folder();
    request.cache_folder = cache_folder;
    TRY(read_events(arguments, &result->events));
    TRY(report_file_open(report));
    TRY(report_file_open(log));
    if (log->file)
        result->ledger = (struct ledger){.observe = stat_log_change, .observer = log->file};
    TRY(stat_measure(&request, result));
    if (arguments_value(arguments, OPTION_JSON))
        stat_print_json(report->file ? report->file : stdout, &request, result);
    else
        stat_print_table(report->file ? report->file : stderr, &request, result);
    size_t misses = result->ledger.misses;
    if (misses)
        return error_set(EIO, "the totals are incomplete: %zu thread%s went uncounted", misses,
                         misses == 1 ? "" : "s");
    return 0;
}

static int run(const struct arguments *arguments) {
    struct report_file report = {.path = arguments_value(arguments, OPTION_OUTPUT)};
    struct report_file log = {.path = arguments_value(arguments, OPTION_LOG)};
    struct stat_result result = {.outcome.failure_status = EXIT_REPRISE_FAILED};
    int status = measure_and_report(arguments, &report, &log, &result);
    status = report_file_close(&log, report_file_close(&report, status));
    stat_result_free(&result);
    if (status == 0)
        return end_like_program(result.outcome.wait_status);
    log_message("%s", error_message());
    return result.outcome.failure_status;
}

const struct command stat_command = {
    .name = "stat",
    .summary = "count events exactly, in a program and its descendants",
    .operands = "(-p PID | [--] PROGRAM [ARG...])",
    .description =
        "Prints a table of counts to standard error, for each thread and in total. A count is "
        "never scaled: if a counter is lost, stat says why and exits 125. Otherwise it ends as the "
        "program did.\n"
        "An event is one of perf's generic names (instructions, task-clock, page-faults...), a "
        "libpfm4 name, rHEX, mem:ADDR:x for the executions of one instruction, or ticks: "
        "conditional branches, which need no PMU. A+B is a sum.",
    .max_operands = ANY_OPERANDS,
    .runs_program = true,
    .options = options,
    .option_count = OPTION_COUNT,
    .run = run,
};
