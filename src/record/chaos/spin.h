/* spin.h: notices a thread that waits for another by going round a loop.
 * It is a guess, and must only ever change who runs next. All zeros is a fresh watch. */
#pragma once

#include "tracee/task.h"

struct spin_watch {
    uint64_t next_look; /* In the task's ticks. */
    uint64_t gap;
    uint64_t state; /* At the first look of a pair, else 0. */
};

void spin_watch_start(struct spin_watch *watch, const struct task *task);

/* Call it when the task has come exactly to `next_look`. Returns whether it spins. */
bool spin_watch_look(struct spin_watch *watch, struct task *task);
