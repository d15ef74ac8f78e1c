/* history.h: takes a cursor to any moment of one family, by way of the trace's snapshots and of
 * checkpoints that it makes as the cursor moves. Those are denser near the present.
 * A call that is interrupted fails with EINTR, at some moment or nowhere. */
#pragma once

#include "replay/pace.h"
#include "replay/starts.h"

struct history {
    struct cursor cursor;
    struct replay_options replay;
    struct tracefmt_reader *browser; /* Reads anywhere, without disturbing the cursor's reader. */
    struct starts starts;
    VEC(struct checkpoint *) checkpoints; /* At anchors, in order. */
    uint64_t turning_event;               /* Where the user is, during a search. Else 0. */
    uint64_t furthest_work;
    /* How many runs backwards have followed each other, and the work that the last has undone. */
    unsigned retreats;
    uint64_t retreat_work;
    struct pace pace;
    unsigned period_polled;
    bool is_interruptible, is_interrupted;
    bool is_mid_move; /* A move is under way, or has failed. */
    struct moment before_move;
};

/* It has no family at first. */
int history_start(struct history *history, const struct session_options *options);
void history_finish(struct history *history);

/* Leaves the cursor nowhere, unless it has just made the fork that the family starts from.
 * Checkpoints and moments of other families stay good. */
int history_enter(struct history *history, const struct family *family);

/* Call these around each of the user's requests, so that waiting does not count as moving. */
void history_resume(struct history *history);
void history_pause(struct history *history);

/* Whether the debugger is going back from hit to hit, as it does to test a condition itself. */
static inline bool history_is_retreating(const struct history *history) {
    return history->retreats > 1;
}

bool history_is_interrupted(struct history *history);

/* What the cursor heeds from now on: `traps` and caught events, or with NULL nothing. */
void history_heed(struct history *history, struct traps *traps);

/* cursor_step if `goal` is NULL, else cursor_run. Fails with ERANGE at the end of the trace. */
int history_move(struct history *history, const struct goal *goal, struct move *move);

/* If a move has failed half way, goes to the last moment that is known to be good. */
void history_recover(struct history *history);

/* The work of the latest checkpoint or snapshot that has less than this, or else 0. */
uint64_t history_start_before(struct history *history, uint64_t work);

/* If `*work` is in a leap or just after it, lowers it to just above the epoch's final work. To
 * learn that, it may have to move. */
int history_undo_leap(struct history *history, uint64_t *work);

/* These heed nothing, and leave it so. */
int history_go_to_goal(struct history *history, struct goal goal);
int history_go_to_moment(struct history *history, const struct moment *moment);

/* The same. It enters the checkpoint's family. */
int history_return_to(struct history *history, const struct checkpoint *checkpoint);

/* departure.c */

/* Goes to the latest start from which the goal can be reached, or stays if that is as good. */
int departure_go_for(struct history *history, struct goal goal);

/* waypoints.c: the automatic checkpoints. */

/* At an anchor. A machine with no room for another only makes going back slower. */
void waypoints_add(struct history *history);

/* How many have less work. */
size_t waypoints_count_before(const struct history *history, uint64_t work);
void waypoints_remove_spoilt(struct history *history);
void waypoints_remove_all(struct history *history);

/* journey.c */

/* The rest of the way to a moment, from an earlier anchor. */
struct journey {
    struct moment end;
    VEC(struct leg) legs; /* The next is the last. */
    uint64_t steps;       /* Taken since the anchor or the last leg. */
};

void journey_begin(struct journey *journey, const struct moment *end);
void journey_free(struct journey *journey);

/* For a way that ends where a watchpoint of `traps` has stopped the task: whether the next
 * instruction is known to be the one that did. */
bool journey_is_before_access(struct journey *journey, const struct history *history,
                              const struct traps *traps);

/* Makes a move, which is a step if `steps`, and returns 1. Returns 0 at the end. */
int journey_move(struct journey *journey, struct history *history, bool steps, struct move *move);
