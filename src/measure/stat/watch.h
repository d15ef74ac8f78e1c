/* watch.h: counts kernel events over one run of a program, or over a tree that is already running.
 * When these return, every group is closed and nothing is traced, whatever happened. They take
 * over the process's signals meanwhile, so the caller must have no other thread. Nothing here
 * depends on the architecture. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "measure/stat/ledger.h"

struct run_outcome {
    int wait_status;    /* Of the program. 0 for a tree that was attached. */
    int failure_status; /* What reprise should exit with after a failure. */
    bool interrupted;   /* By Ctrl-C, or a signal like it. */
    uint64_t elapsed_ns;
};

/* Goes on until the last descendant has ended, or an interrupt comes after the program's own end.
 * When a counter is lost, it says so at once, and fails once the program has finished uncounted. */
int watch_program(char *const *argv, bool inherit, struct ledger *ledger,
                  struct run_outcome *outcome);

/* Goes on until the tree has ended, or an interrupt comes. */
int watch_process(pid_t pid, bool inherit, struct ledger *ledger, struct run_outcome *outcome);

/* Counts the calling thread for a moment. A group opens on a full PMU too, and shows its eviction
 * only once its thread has run. */
int watch_try_group(const struct event_list *events);
