/* reprise dump: the events of a trace. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/trace_error.h"
#include "cli/command.h"
#include "cli/dump_json.h"
#include "cli/process_choice.h"
#include "cli/traces.h"
#include "outline/outline.h"
#include "syscall/describe.h"
#include "syscall/effects.h"

enum { OPTION_JSON, OPTION_VERBOSE, OPTION_FROM, OPTION_TO, OPTION_PROCESS, OPTION_COUNT };
static const struct command_option options[OPTION_COUNT] = {
    [OPTION_JSON] = {.long_name = "json", .help = "print a JSON array, with an object per event"},
    [OPTION_VERBOSE] = {'v', "verbose", .help = "add each event's registers and effects"},
    [OPTION_FROM] = {.long_name = "from", .value_name = "EVENT", .help = "start at this event"},
    [OPTION_TO] = {.long_name = "to", .value_name = "EVENT", .help = "stop after this event"},
    [OPTION_PROCESS] = {'p', "process", "PID|NAME",
                        .help = "show only this process or thread, or those running this program"},
};

struct dump {
    bool json, verbose;
    uint64_t first, last;
    const char *process; /* As given, or NULL for all. */
    uint64_t id;         /* The same as a number, or 0 if it is a name. */
    uint64_t read, matched, shown;
};

static bool is_wanted(const struct dump *dump, uint32_t tid,
                      const struct outline_process *process) {
    if (dump->id)
        return dump->id == tid || dump->id == process->id;
    return !dump->process || process_runs_program(process, dump->process);
}

static void print_internals(const struct tracefmt_event *event) {
    static const char indent[] = "          ";
    printf("%sreach=%s pc=%#" PRIx64 " arrivals=%" PRIu64 " register_hash=%#" PRIx64 "\n", indent,
           event_reach_name(event->reach), event->pc, event->arrivals, event->register_hash);
    if (event->registers) {
        AUTO_FREE char *registers = event_describe_registers(event->registers);
        printf("%s%s\n", indent, registers);
    }
    for (size_t i = 0; i < event->effect_count; i++) {
        AUTO_FREE char *effect = event_describe_effect(&event->effects[i]);
        printf("%s%s\n", indent, effect);
    }
}

static int print_event(struct dump *dump, const struct tracefmt_event *event, uint32_t pid) {
    bool is_first = dump->shown++ == 0;
    if (dump->json) {
        fputs(is_first ? "\n" : ",\n", stdout);
        return dump_print_json(stdout, event, pid, dump->verbose);
    }
    if (is_first)
        puts(event_heading);
    AUTO_FREE char *line = event_describe(event);
    puts(line);
    if (dump->verbose)
        print_internals(event);
    return 0;
}

/* Returns 1 if it stopped before the end of the trace. */
static int print_events(struct dump *dump, struct tracefmt_reader *reader) {
    struct outline outline = {0};
    struct tracefmt_error error;
    const struct tracefmt_event *event;
    int status = 1, printed = 0;
    while (printed == 0 && dump->read < dump->last && !ferror(stdout) &&
           (status = tracefmt_reader_next(reader, &event, &error)) > 0) {
        const struct outline_process *process = outline_add(&outline, event)->process;
        dump->read = event->number;
        if (!is_wanted(dump, event->task, process))
            continue;
        dump->matched++;
        if (event->number >= dump->first)
            printed = print_event(dump, outline.latest, process->id);
    }
    outline_free(&outline);
    TRY(printed);
    return status < 0 ? error_from_trace(&error) : status;
}

/* After the whole trace has been read, says why there was less to show than was asked for. */
static int explain_end(const struct dump *dump, struct tracefmt_reader *reader) {
    struct tracefmt_summary summary;
    struct tracefmt_error error;
    fflush(stdout);
    if (tracefmt_reader_summary(reader, &summary, &error) == 0 && !summary.complete)
        log_message("the trace is incomplete: its recording did not finish");
    if (dump->process && dump->matched == 0)
        return error_set(ESRCH, "the trace has no process '%s'; 'reprise ps' lists them",
                         dump->process);
    if (dump->first > 1 && dump->first > dump->read)
        return error_set(ERANGE, "there is no event %" PRIu64 ": the trace has %" PRIu64,
                         dump->first, dump->read);
    return 0;
}

static int read_options(const struct arguments *arguments, struct dump *dump) {
    *dump = (struct dump){
        .json = arguments_value(arguments, OPTION_JSON),
        .verbose = arguments_value(arguments, OPTION_VERBOSE),
        .process = arguments_value(arguments, OPTION_PROCESS),
        .first = 1,
        .last = UINT64_MAX,
    };
    TRY(arguments_number(arguments, OPTION_FROM, 1, UINT64_MAX, &dump->first));
    TRY(arguments_number(arguments, OPTION_TO, 1, UINT64_MAX, &dump->last));
    if (dump->last < dump->first)
        return arguments_reject(arguments, "--to %" PRIu64 " comes before --from %" PRIu64,
                                dump->last, dump->first);
    if (dump->process && dump->process[strspn(dump->process, "0123456789")] == '\0')
        return arguments_number(arguments, OPTION_PROCESS, 1, UINT32_MAX, &dump->id);
    return 0;
}

static int run(const struct arguments *arguments) {
    struct dump dump;
    struct tracefmt_reader *reader;
    TRY(read_options(arguments, &dump));
    TRY(traces_open(arguments->operands[0], &reader, NULL));
    if (dump.json)
        fputs("[", stdout);
    int status = print_events(&dump, reader);
    if (dump.json)
        puts(dump.shown ? "\n]" : "]"); /* Even after damage, the events before it can be parsed. */
    if (status == 0)
        status = explain_end(&dump, reader);
    tracefmt_reader_close(reader);
    return status < 0 ? status : 0;
}

const struct command dump_command = {
    .name = "dump",
    .summary = "list the events of a trace",
    .operands = "[TRACE]",
    .description = "Prints a line for each system call, signal, intercepted instruction, "
                   "preemption and exit, with its event number, its thread, the seconds since the "
                   "recording began, and the thread's ticks since its previous event. A call "
                   "during which other threads ran has two lines: the first ends with '...' and "
                   "the second starts with it. TRACE defaults to the latest.",
    .max_operands = 1,
    .options = options,
    .option_count = OPTION_COUNT,
    .run = run,
};
