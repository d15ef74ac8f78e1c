/* process_choice.h: the process that `-p PID|NAME` means.
 * A number is a process id, or the id of one of its threads. Anything else names the last program
 * that the process ran: the path or file name of its executable, of its first argument, or of the
 * script that it interprets. A fork that never called exec counts only if nothing else matches.
 * A process id means every process that had it, and anything else means one.
 * No match, and more than one, fail with a list of the candidates. */
#pragma once

#include "outline/outline.h"

/* The row for a command's table of options. */
#define PROCESS_OPTION(phrase)                                                                     \
    { .short_name = 'p', .long_name = "process", .value_name = "PID|NAME", .help = (phrase) }

int process_choose(const struct outline *outline, const char *wanted,
                   struct process_choice *choice);

/* The same for the trace in the folder `path`, which it reads through with a reader of its own.
 * A `wanted` of NULL chooses all. */
int process_choose_in_trace(const char *path, const char *wanted, struct process_choice *choice);

/* Whether that is the path or the name of its executable, or of its first argument. */
bool process_runs_program(const struct outline_process *process, const char *wanted);
