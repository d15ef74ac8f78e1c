/* dump_threads.h: what dump remembers of each thread while the events stream past. */
#pragma once

#include <tracefmt.h>

#include "base/map.h"
#include "base/vec.h"

struct dump_thread {
    uint32_t pid;
    char *program;                         /* Its executable's file name, or NULL. */
    VEC(struct tracefmt_effect) displayed; /* The arguments of the call that it is in. */
};

/* All zeros is an empty one. */
struct dump_threads {
    struct map by_tid;
    VEC(struct tracefmt_effect) joined;
};

/* Call it for every event, in order. Returns the event's thread, as it is after the event.
 * A call's return gets its entry's arguments added to its effects, which last until the next call.
 */
const struct dump_thread *dump_threads_follow(struct dump_threads *threads,
                                              struct tracefmt_event *event);

void dump_threads_free(struct dump_threads *threads);
