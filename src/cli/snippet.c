/* reprise snippet: measures a piece of assembly. */
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/snippet_report.h"

enum {
    OPTION_EVENT,
    OPTION_REPEATS,
    OPTION_REPEAT_MODE,
    OPTION_RUNS,
    OPTION_COUNTER,
    OPTION_TIMEOUT,
    OPTION_DUMP_OBJECT,
    OPTION_JSON,
    OPTION_COUNT
};
static const struct command_option options[OPTION_COUNT] = {
    [OPTION_EVENT] = {'e', "event", "EVENT,...",
                      .help = "what to count, as for stat (default: ticks and task-clock, and with "
                              "a PMU cycles and instructions)"},
    [OPTION_REPEATS] = {'n', "repeats", "REPEATS", .help = "repeat the code so often (default: 1)"},
    [OPTION_REPEAT_MODE] = {0, "repeat-mode", "MODE", .help = "copy (the default) or loop"},
    [OPTION_RUNS] = {'r', "runs", "RUNS",
                     .help = "keep the least counts of RUNS runs (default: 5)"},
    [OPTION_COUNTER] = {0, "counter", "C",
                        .help = "what counts 'ticks': auto (the default), pmu, soft or step",
                        .choices = "auto pmu soft step"},
    [OPTION_TIMEOUT] = {0, "timeout", "SECONDS", .help = "stop a run after so long (default: 10)"},
    [OPTION_DUMP_OBJECT] = {0, "dump-object", "FILE", .help = "save the code that runs, as ELF"},
    [OPTION_JSON] = {0, "json", .help = "print JSON"},
};

enum { EXIT_UNFINISHED = 1, DEFAULT_RUNS = 5, MOST_RUNS = 1000000 };
enum { DEFAULT_TIMEOUT_SECONDS = 10, LONGEST_TIMEOUT_SECONDS = 1000000 };

static int read_repetition(const struct arguments *arguments, struct repetition *repetition) {
    *repetition = (struct repetition){REPEAT_COPY, 1};
    TRY(arguments_number(arguments, OPTION_REPEATS, 1, INT64_MAX, &repetition->count));
    const char *name = arguments_value(arguments, OPTION_REPEAT_MODE);
    if (!name || strcmp(name, "duplicate") == 0) /* That is llvm-exegesis's word for copy. */
        return 0;
    for (; repetition->mode < REPEAT_MODES; repetition->mode++)
        if (strcmp(name, repeat_mode_names[repetition->mode]) == 0)
            return 0;
    return arguments_reject(arguments, "--repeat-mode takes copy or loop, not '%s'", name);
}

static int read_request(const struct arguments *arguments, struct snippet_request *request) {
    const char *timeout = arguments_value(arguments, OPTION_TIMEOUT);
    char *end;
    double seconds = timeout ? strtod(timeout, &end) : DEFAULT_TIMEOUT_SECONDS;
    if (timeout && (*end || !(seconds >= 0.001 && seconds <= LONGEST_TIMEOUT_SECONDS)))
        return arguments_reject(arguments, "--timeout takes seconds from 0.001 to %d, not '%s'",
                                LONGEST_TIMEOUT_SECONDS, timeout);
    *request = (struct snippet_request){.counter = arguments_value(arguments, OPTION_COUNTER),
                                        .runs = DEFAULT_RUNS,
                                        .timeout_ns = (uint64_t)(seconds * 1e9)};
    return arguments_number(arguments, OPTION_RUNS, 1, MOST_RUNS, &request->runs);
}

static int read_events(const struct arguments *arguments, struct event_list *events) {
    vec_each (given, &arguments->given)
        if (given->option == OPTION_EVENT)
            TRY(event_list_parse(events, given->value));
    return events->columns.count ? 0 : event_list_parse(events, snippet_default_events());
}

static int read_source(const char *path, struct snippet_source *source) {
    bool is_stdin = strcmp(path, "-") == 0;
    AUTO_FREE char *text = NULL;
    size_t size;
    TRY(file_read_all(is_stdin ? "/dev/stdin" : path, &text, &size));
    return snippet_source_parse(source, is_stdin ? "<stdin>" : path, text, size);
}

static int dump_object(const struct arguments *arguments, const struct snippet_image *image) {
    const char *path = arguments_value(arguments, OPTION_DUMP_OBJECT);
    struct stat input, output;
    if (!path)
        return 0;
    if (stat(arguments->operands[0], &input) == 0 && stat(path, &output) == 0 &&
        input.st_dev == output.st_dev && input.st_ino == output.st_ino)
        return error_hint(
            error_set(EINVAL, "--dump-object would overwrite the snippet, '%s'", path),
            "name another file");
    return snippet_image_dump(image, path);
}

struct job {
    struct snippet_source source;
    struct snippet_code code;
    struct snippet_image image;
    struct snippet_result result;
};

static int measure_and_report(const struct arguments *arguments, struct job *job) {
    struct snippet_request request = {0};
    struct repetition repetition;
    TRY(read_request(arguments, &request));
    TRY(read_repetition(arguments, &repetition));
    TRY(read_events(arguments, &job->result.events));
    TRY(read_source(arguments->operands[0], &job->source));
    TRY(snippet_assemble(&job->source, &job->code));
    TRY(snippet_image_build(&job->image, &job->source, &job->code, repetition));
    TRY(dump_object(arguments, &job->image));
    TRY(snippet_measure(&request, &job->image, &job->result));
    bool finished = job->result.ending.kind == ENDING_FINISHED;
    if (arguments_value(arguments, OPTION_JSON))
        snippet_print_json(stdout, &request, &job->image, &job->result);
    else if (finished)
        snippet_print_table(stdout, &request, &job->image, &job->result);
    if (finished)
        return 0;
    AUTO_FREE char *message = snippet_ending_describe(&job->result.ending, &job->image);
    log_message("%s", message);
    return EXIT_UNFINISHED;
}

static int run(const struct arguments *arguments) {
    struct job job = {0};
    int status = measure_and_report(arguments, &job);
    snippet_result_free(&job.result);
    snippet_image_free(&job.image);
    snippet_code_free(&job.code);
    snippet_source_free(&job.source);
    return status;
}

const struct command snippet_command = {
    .name = "snippet",
    .summary = "measure a piece of assembly",
    .operands = "FILE.s",
    .description =
        "Assembles FILE.s (- for standard input) with 'as', runs it in a process that holds "
        "nothing else, and prints its counts without the harness's share. Exits 1 if the snippet "
        "crashes, exits or times out.\n"
        "Comments set it up as for llvm-exegesis:\n"
        "# LLVM-EXEGESIS-DEFREG REGISTER HEX-VALUE\n"
        "# LLVM-EXEGESIS-LIVEIN RDI (1 MiB of memory; RSP gives a stack)\n"
        "# LLVM-EXEGESIS-MEM-DEF NAME DECIMAL-SIZE HEX-VALUE\n"
        "# LLVM-EXEGESIS-MEM-MAP NAME DECIMAL-ADDRESS\n"
        "# LLVM-EXEGESIS-SNIPPET-ADDRESS HEX-ADDRESS\n"
        "# LLVM-EXEGESIS-LOOP-REGISTER REGISTER",
    .min_operands = 1,
    .max_operands = 1,
    .options = options,
    .option_count = OPTION_COUNT,
    .run = run,
};
