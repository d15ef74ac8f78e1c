#include "cli/process_choice.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/suggest.h"
#include "base/text.h"
#include "base/trace_error.h"
#include "cli/scan.h"

enum { MOST_LISTED = 20, LONGEST_COMMAND = 100, NAMES = 3 };

typedef VEC(const struct outline_process *) process_list;
typedef bool process_test(const struct outline_process *process, const char *wanted);

/* Some may be empty. After `#!`, the script is the interpreter's first operand. */
static void get_names(const struct outline_process *process, const char *names[NAMES]) {
    const struct outline_image *image = process->image;
    size_t operand = 1;
    while (operand < image->command.count && image->command.items[operand][0] == '-')
        operand++;
    names[0] = image->path;
    names[1] = image->command.count > 0 ? image->command.items[0] : "";
    names[2] = operand < image->command.count ? image->command.items[operand] : "";
}

static bool is_named(const char *path, const char *wanted) {
    return *wanted && (strcmp(path, wanted) == 0 || strcmp(basename(path), wanted) == 0);
}

static bool is_id(uint32_t id, const char *wanted) {
    char *end;
    return strtoull(wanted, &end, 10) == id && !*end;
}

static bool has_pid(const struct outline_process *process, const char *wanted) {
    return is_id(process->id, wanted);
}

static bool has_thread(const struct outline_process *process, const char *wanted) {
    vec_each (thread, &process->threads)
        if (is_id((*thread)->id, wanted))
            return true;
    return false;
}

bool process_runs_program(const struct outline_process *process, const char *wanted) {
    const char *names[NAMES];
    get_names(process, names);
    return is_named(names[0], wanted) || is_named(names[1], wanted);
}

static bool started_program(const struct outline_process *process, const char *wanted) {
    return outline_has_exec(process) && process_runs_program(process, wanted);
}

static bool started_script(const struct outline_process *process, const char *wanted) {
    const char *names[NAMES];
    get_names(process, names);
    return outline_has_exec(process) && is_named(names[2], wanted);
}

static bool is_any(const struct outline_process *process, const char *wanted) {
    return process && wanted;
}

static process_list select_processes(const struct outline *outline, process_test *test,
                                     const char *wanted) {
    process_list matches = {0};
    vec_each (entry, &outline->processes)
        if (test(*entry, wanted))
            vec_push(&matches, *entry);
    return matches;
}

/* A line for each, with its newline ahead of it. */
static char *describe_list(const process_list *list) {
    char *text;
    size_t size;
    FILE *out = alloc_checked(open_memstream(&text, &size));
    for (size_t i = 0; i < list->count && i < MOST_LISTED; i++) {
        const struct outline_process *process = list->items[i];
        AUTO_FREE char *command =
            text_quote_command(process->image->command.items, process->image->command.count);
        AUTO_FREE char *ending =
            process->status > 0 ? text_wait_status((int)process->status) : NULL;
        fprintf(out, "\n  %-7" PRIu32 " %s%.*s%s%s%s%s", process->id,
                outline_has_exec(process) ? "" : "(fork) ", LONGEST_COMMAND, command,
                strlen(command) > LONGEST_COMMAND ? "..." : "", ending ? "  (" : "",
                ending ? ending : "", ending ? ")" : "");
    }
    if (list->count > MOST_LISTED)
        fprintf(out, "\n  and %zu more, which 'reprise ps' lists", list->count - MOST_LISTED);
    fclose(out);
    return text;
}

static int refuse_unknown(const struct outline *outline, const char *wanted) {
    struct suggestion suggestion = {.typed = wanted};
    process_list all = select_processes(outline, is_any, wanted);
    vec_each (process, &all) {
        const char *names[NAMES];
        get_names(*process, names);
        suggestion_offer(&suggestion, basename(names[1]));
        suggestion_offer(&suggestion, basename(names[0]));
    }
    AUTO_FREE char *list = describe_list(&all);
    vec_free(&all);
    if (suggestion.nearest && *suggestion.nearest)
        return error_set(EINVAL, "the trace has no process '%s'; did you mean '%s'? It has:%s",
                         wanted, suggestion.nearest, list);
    return error_set(EINVAL, "the trace has no process '%s'. It has:%s", wanted, list);
}

int process_choose(const struct outline *outline, const char *wanted,
                   struct process_choice *choice) {
    static process_test *const best_first[] = {has_pid, has_thread, started_program, started_script,
                                               process_runs_program};
    process_list matches = {0};
    size_t test = 0;
    while (matches.count == 0 && test < ARRAY_LENGTH(best_first))
        matches = select_processes(outline, best_first[test++], wanted);
    if (matches.count == 0)
        return refuse_unknown(outline, wanted);

    /* Threads that had the same id can be told apart no further, so the first has it. */
    bool by_id = best_first[test - 1] == has_pid || best_first[test - 1] == has_thread;
    int status = 0;
    *choice = (struct process_choice){
        matches.items[0]->id, best_first[test - 1] == has_pid ? 0 : matches.items[0]->first_event};
    if (matches.count > 1 && !by_id) {
        AUTO_FREE char *list = describe_list(&matches);
        status = error_set(EINVAL, "%zu processes are named '%s'; choose one with -p PID:%s",
                           matches.count, wanted, list);
    }
    if (matches.count > 1 && by_id)
        log_message("%zu processes have had the id %s, the last from event %" PRIu64
                    "; where only one can be meant it is the first, unless a place lies in another",
                    matches.count, wanted, matches.items[matches.count - 1]->first_event);
    vec_free(&matches);
    return status;
}

int process_choose_in_trace(const char *path, const char *wanted, struct process_choice *choice) {
    *choice = (struct process_choice){0};
    if (!wanted)
        return 0;
    struct tracefmt_reader *reader;
    struct tracefmt_error error;
    if (tracefmt_reader_open_abridged(path, &reader, &error) < 0)
        return error_from_trace(&error);
    struct outline outline;
    int status = scan_outline(reader, &outline);
    if (status == 0)
        status = process_choose(&outline, wanted, choice);
    outline_free(&outline);
    tracefmt_reader_close(reader);
    return status;
}
