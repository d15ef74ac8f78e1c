/* leads.h: which tasks have something to report, as far as SIGCHLD tells.
 * To wait for any task, the kernel looks at each, and to wait for one it does not. But two signals
 * that are pending together become one, so the leads never replace a look at all. */
#pragma once

#include <signal.h>
#include <stdbool.h>

#include "base/vec.h"

/* All zeros is none. */
struct leads {
    bool are_on;
    struct sigaction owners; /* The action for a SIGCHLD that a process has sent. */
    VEC(pid_t) tids;
};

/* From now on stops raise SIGCHLD, and the calling thread has it blocked. */
void leads_start(struct leads *leads);

/* Call it after each report, to make way for the next signal. */
void leads_collect(struct leads *leads, pid_t reported);

/* Waits for one, at most that long. False if a signal's handler has cut that short. */
bool leads_await(struct leads *leads, long ns);

/* Returns a task's id, or 0 if there is no lead. */
pid_t leads_take(struct leads *leads);
