/* extract.h: writes one family, or a stretch of time, as a trace of its own.
 * docs/traces.md says what that holds. It may replay, and so take over the timer and affinity. */
#pragma once

#include <signal.h>

#include "outline/outline.h"
#include "replay/replay.h"

struct extract_options {
    struct replay_options replay; /* Of its setup, only the cache counts. */
    const struct outline *outline;
    const struct outline_process *process; /* Or NULL for all. */
    uint64_t from, to; /* From just after the one event to just after the other. */
    const char *folder, *store;
    const volatile sig_atomic_t *is_cancelled;
};

/* Sets `from` and `to` to the stretch that it takes. A failure leaves nothing behind. */
int extract_trace(struct extract_options *options);
