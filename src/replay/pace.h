/* pace.h: decides when a moving replay makes its next checkpoint. Each one slows the run, by the
 * fork and by the pages that are then copied, and each gap between two delays the first step back.
 */
#pragma once

#include "replay/checkpoint.h"

struct pace {
    uint64_t interval_ns;
    uint64_t fork_ns;              /* What making the last checkpoint took. */
    uint64_t shortest_ns;          /* An interval that would be half spent on copying pages. */
    uint64_t timed_ns, timed_work; /* Of all the intervals that ended in one. */
    /* Since the last checkpoint was made, restored or passed. Only moving counts as time. */
    uint64_t work, start_user_ns, start_kernel_ns, resumed_ns, running_ns;
    uint64_t start_own_ns; /* The supervisor's CPU time, as of the same. */
};

void pace_start(struct pace *pace);

void pace_resume(struct pace *pace);
void pace_pause(struct pace *pace);

/* The replay is at a checkpoint that it had already. `is_restored` if its tasks are new. */
void pace_restart(struct pace *pace, bool is_restored);

/* The replay has made this one, starting at `began_ns`. */
void pace_learn(struct pace *pace, const struct checkpoint *checkpoint, uint64_t began_ns);

/* Whether checkpoints are too far apart for a place where people turn round. If so, say after each
 * how much work is left to the next such place. */
bool pace_is_sparse(const struct pace *pace);
void pace_close_in(struct pace *pace, uint64_t work_left);

bool pace_is_due(const struct pace *pace);

/* Whether coming here again that often would take longer than a checkpoint does. */
bool pace_is_worthwhile(const struct pace *pace, uint64_t uses);
