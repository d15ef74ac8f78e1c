/* replay.h: runs a recorded program again, and checks it against its trace at every event.
 * The program's own system calls never run. It takes over the process's timer and CPU affinity. */
#pragma once

#include "engine/setup.h"
#include "engine/taps.h"
#include "outline/outline.h"
#include "replay/echo.h"
#include "tracee/task.h"

struct hand;

/* `task` is stopped, with the program's own state, and `process` is its id in the trace. */
typedef int replay_visit(void *context, struct task *task, uint32_t process,
                         const struct tracefmt_event *event);

/* Lets a caller look at the program as it replays. A visit that fails ends the replay. */
struct replay_observer {
    void *context;
    /* Is shown each event of the threads that are replayed, in order, perhaps ahead of the program.
     * Those it wants cost a stop. */
    bool (*wants)(void *context, uint32_t process, const struct tracefmt_event *event);
    replay_visit *arrived; /* Optional: before the event's effects. Not for the first event. */
    replay_visit *left;    /* Optional: after them. After an exec, it is another `task`. */
    /* Optional. What it is told was run by the thread of the event last shown to `wants`. It is
     * told all that has run since an exec, so no snapshot is used. */
    const struct trail_reader *trail;
    const struct access_reader *accesses; /* The same, in place of a trail. */
};

/* What is told of taps, and of the events that their notes name. */
struct replay_taps {
    struct tap_reader reader;
    /* Is called with the reader's context ahead of the observer's `wants`. The thread sets out for
     * the event with these `ticks`. A note that names no event is for the latest. */
    void (*approaches)(void *context, const struct tracefmt_event *event, uint64_t ticks);
};

/* Whether it is told what each thread runs. `observer` may be NULL. */
static inline bool observer_follows_code(const struct replay_observer *observer) {
    return observer && (observer->trail || observer->accesses);
}

struct replay_options {
    struct tracefmt_reader *reader;
    const char *path; /* The reader's trace. */
    struct engine_setup setup;
    bool unbuffered;       /* Stop at every event. */
    bool quiet;            /* Check the program's output, but do not show it. */
    uint64_t quiet_before; /* The same, for the events before this one. */
    bool mark_output;      /* Put its thread and event before each piece of output. */
    bool checks_snapshots; /* For a replay of the whole trace. */
    const struct replay_observer *observer; /* Or NULL. */
    const struct replay_taps *taps;         /* Or NULL. They need an observer, and `soft`. */
    const struct outline *outline;          /* Of the whole trace. Only a part needs it. */
    const struct family *family;            /* Or NULL. It is replayed in place of any part. */
    struct hand *hand;   /* In a crew's process. Then the hand's pieces are replayed. */
    struct shown *shown; /* What a crew has shown before, or NULL. */
};

/* What some processes do from one event to another. All zeros is the whole trace. */
struct replay_part {
    struct process_choice process;
    uint64_t first_event, last_event; /* The second is 0 for their end. */
    bool has_ancestors; /* From the first event on, even if that is before their birth. */
};

enum replay_verdict { REPLAY_MATCHED, REPLAY_DIVERGED };

/* Replays at least the part. Returns a verdict, having reported any divergence, or fails if it
 * could not go on. */
int replay_trace(const struct replay_options *options, struct replay_part part);

/* The same for the whole trace with its snapshots, on all CPUs. It is for no observer. */
int replay_whole(const struct replay_options *options);
