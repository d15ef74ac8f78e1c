/* reprise ps: the processes of a trace. */
#include <inttypes.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/scan.h"
#include "cli/traces.h"

enum { OPTION_FAILED, OPTION_JSON, OPTION_COUNT };
static const struct command_option options[OPTION_COUNT] = {
    [OPTION_FAILED] = {.long_name = "failed",
                       .help = "list only those that exited with an error or died of a signal"},
    [OPTION_JSON] = {.long_name = "json", .help = "print a JSON array, with an object per process"},
};

static bool is_listed(const struct outline_process *process, bool only_failed) {
    return !only_failed || process->status > 0;
}

static json_t *process_to_json(const struct outline_process *process) {
    const struct outline_image *image = process->image;
    json_t *object = json_object(), *threads = json_array();
    vec_each (thread, &process->threads)
        json_array_append_new(threads, json_integer((*thread)->id));
    json_object_set_new(object, "pid", json_integer(process->id));
    json_object_set_new(object, "parent",
                        process->parent ? json_integer(process->parent->id) : json_null());
    json_set_ending(object, process->status);
    json_object_set_new(object, "exec", json_boolean(outline_has_exec(process)));
    json_object_set_new(object, "recorded", json_boolean(!image->is_unrecorded));
    json_object_set_new(object, "executable", json_from_text(image->path));
    json_object_set_new(object, "command",
                        json_from_texts(image->command.items, image->command.count));
    json_object_set_new(object, "threads", threads);
    return object;
}

static void print_json(const struct outline *outline, bool only_failed) {
    json_t *list = json_array();
    vec_each (entry, &outline->processes)
        if (is_listed(*entry, only_failed))
            json_array_append_new(list, process_to_json(*entry));
    json_print(stdout, list);
}

static char *describe_ending(int64_t status) {
    if (status < 0)
        return alloc_printf("-");
    return WIFSIGNALED(status) ? text_signal_name(WTERMSIG(status))
                               : alloc_printf("%d", (int)WEXITSTATUS(status));
}

static void print_text(const struct outline *outline, bool only_failed) {
    printf("%-7s %-7s %-7s %-7s %s\n", "PID", "PPID", "EXIT", "THREADS", "COMMAND");
    vec_each (entry, &outline->processes) {
        const struct outline_process *process = *entry;
        if (!is_listed(process, only_failed))
            continue;
        const struct outline_image *image = process->image;
        AUTO_FREE char *parent =
            process->parent ? alloc_printf("%" PRIu32, process->parent->id) : alloc_printf("-");
        AUTO_FREE char *ending = describe_ending(process->status);
        AUTO_FREE char *command = text_quote_command(image->command.items, image->command.count);
        const char *mark = image->is_unrecorded ? "(not recorded) " : "";
        printf("%-7" PRIu32 " %-7s %-7s %-7zu %s%s\n", process->id, parent, ending,
               process->threads.count, outline_has_exec(process) ? mark : "(fork) ", command);
    }
}

static int run(const struct arguments *arguments) {
    struct tracefmt_reader *reader;
    TRY(traces_open(arguments->operands[0], &reader, NULL));
    bool only_failed = arguments_value(arguments, OPTION_FAILED);
    struct outline outline;
    int status = scan_outline(reader, &outline);
    if (status == 0 && arguments_value(arguments, OPTION_JSON))
        print_json(&outline, only_failed);
    else if (status == 0)
        print_text(&outline, only_failed);
    outline_free(&outline);
    tracefmt_reader_close(reader);
    return status;
}

const struct command ps_command = {
    .name = "ps",
    .summary = "list the processes of a trace",
    .operands = "[TRACE]",
    .description = "Lists each process in the order of its birth, with the process that created "
                   "it, its exit status or fatal signal, how many threads it had, and its last "
                   "command line. '(fork)' marks one that never called exec, and '(not recorded)' "
                   "one that ran outside the recording. TRACE defaults to the "
                   "latest.",
    .max_operands = 1,
    .options = options,
    .option_count = OPTION_COUNT,
    .run = run,
};
