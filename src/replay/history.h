/* history.h: takes a cursor to any moment, by way of checkpoints that it makes as the cursor moves.
 * They are denser near the present. A call that is interrupted fails with EINTR, at some moment. */
#pragma once

#include "replay/pace.h"

struct history {
    struct cursor cursor;
    struct replay_options replay;
    VEC(struct checkpoint *) checkpoints; /* At anchors, in order. The first is before all. */
    uint64_t furthest_work;
    struct pace pace;
    unsigned period_polled;
    bool is_interruptible, is_interrupted;
    bool is_mid_move; /* A move is under way, or has failed. */
    struct moment before_move;
};

int history_start(struct history *history, const struct session_options *options);
void history_finish(struct history *history);

/* Call these around each of the user's requests, so that waiting does not count as moving. */
void history_resume(struct history *history);
void history_pause(struct history *history);

bool history_is_interrupted(struct history *history);

/* What the cursor heeds from now on: `traps` and caught events, or with NULL nothing. */
void history_heed(struct history *history, struct traps *traps);

/* cursor_step if `goal` is NULL, else cursor_run. Fails with ERANGE at the end of the trace. */
int history_move(struct history *history, const struct goal *goal, struct move *move);

/* If a move has failed half way, goes to the last moment that is known to be good. */
void history_recover(struct history *history);

/* The latest checkpoint with less work than this, or else the first. */
const struct checkpoint *history_checkpoint_before(struct history *history, uint64_t work);

/* These heed nothing, and leave it so. */
int history_go_to_goal(struct history *history, struct goal goal);
int history_go_to_moment(struct history *history, const struct moment *moment);
int history_return_to(struct history *history, const struct checkpoint *checkpoint);

/* The rest of the way to a moment, from an earlier anchor. */
struct journey {
    struct moment end;
    VEC(struct leg) legs; /* The next is the last. */
    uint64_t steps;       /* Taken since the anchor or the last leg. */
};

void journey_begin(struct journey *journey, const struct moment *end);
void journey_free(struct journey *journey);

/* Makes a move, which is a step if `steps`, and returns 1. Returns 0 at the end. */
int journey_move(struct journey *journey, struct history *history, bool steps, struct move *move);
