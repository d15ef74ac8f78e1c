/* follower.h: traces a process tree just enough to give each new thread its group before its first
 * instruction. The tree stops at fork, exec and signals, and otherwise runs freely.
 *
 * A signal's stop is peeked at, never collected, so the kernel still has the signal. That lets
 * the tracing thread detach by ending, at any point, without waking a sleeper or losing a signal.
 */
#pragma once

#include <stdbool.h>
#include <sys/ptrace.h>
#include <sys/types.h>

#include "base/map.h"
#include "measure/stat/ledger.h"

enum {
    FOLLOWER_PTRACE_OPTIONS =
        PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC
};

struct follower {
    struct ledger *ledger;
    pid_t root;
    bool inherit;
    bool attaching; /* A group that cannot be opened is then a failure, and not a miss. */
    bool root_ended;
    int root_wait_status;
    /* Threads that were seized deep in the kernel, perhaps in a fork that is not traced. */
    struct map unsettled;
    bool needs_scan; /* One of them has come out. */
};

enum { FOLLOWER_IDLE, FOLLOWER_SERVED, FOLLOWER_TREE_ENDED };

/* Serves one stop or death if there is one, and returns one of the above. */
int follower_serve(struct follower *follower);
