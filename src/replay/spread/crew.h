/* crew.h: replays the pieces of a trace on all CPUs. docs/internals/replay.md has the whole story.
 *
 * The caller's process leads: it forks a hand for each CPU, gives each one piece after another, and
 * shows their output and messages in the order of the events. What it shows is always a prefix of
 * what one replay of the whole would, so that such a replay can take over at any time. */
#pragma once

#include "replay/replay.h"

struct crew_job {
    void *context;
    bool uses_snapshots; /* To cut at them, and to check them. */
    uint64_t last_event; /* Or 0 for the trace's. */
    /* Optional. Before each attempt, in the leader. */
    int (*prepare)(void *context);
    /* In each hand. It replays what `options->hand` is given, and returns a verdict. */
    int (*work)(void *context, const struct replay_options *options);
    /* Optional. In the leader, for what each hand gave to hand_deliver, once all has matched. */
    int (*take)(void *context, const void *bytes, size_t size);
    /* Optional. In the leader, in order, for what hands say. Otherwise that is shown as output.
     * After a failure it is told the same again, from the start. */
    int (*hear)(void *context, struct utterance utterance, const char *bytes);
};

struct crew_outcome {
    struct shown shown;
    uint64_t doubted_event; /* Of a snapshot from which a piece has diverged, or 0. */
};

/* Beside the replay_verdicts: the caller has to do the job itself. */
enum { CREW_DECLINES = REPLAY_DIVERGED + 1 };

/* Call it with no other thread, and before anything binds this one to a CPU. It moves the reader,
 * and leaves no process behind. */
int crew_run(const struct replay_options *options, const struct crew_job *job,
             struct crew_outcome *outcome);
