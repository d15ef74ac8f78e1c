#include "replay/history.h"

#include <errno.h>
#include <sys/param.h>

#include "base/trace_error.h"

enum {
    /* On the way to a goal, each checkpoint is this many times nearer to it than the last. */
    APPROACH_FACTOR = 64,
    /* A retreat will use them all, so there each lies this share of the rest of the way on. */
    RETREAT_DIVISOR = 6,
    NEAR_WORK = 4096,
};

void history_resume(struct history *history) {
    pace_resume(&history->pace);
    history->is_interruptible = true;
    history->is_interrupted = false;
}

void history_pause(struct history *history) {
    pace_pause(&history->pace);
    history->is_interruptible = false;
}

bool history_is_interrupted(struct history *history) {
    const struct session_options *options = history->cursor.options;
    if (options->poll && history->period_polled != tracer_periods()) {
        history->period_polled = tracer_periods();
        history->is_interrupted |= options->poll(options->context, history->cursor.moment.event);
    }
    return history->is_interrupted && history->is_interruptible;
}

static bool wants_pause(void *context) {
    struct history *history = context;
    /* A task that is counting passes cannot say how many it has made at just any point. */
    return (history_is_interrupted(history) || pace_is_due(&history->pace)) &&
           !history->cursor.is_counting_passes;
}

int history_move(struct history *history, const struct goal *goal, struct move *move) {
    struct cursor *cursor = &history->cursor;
    if (!cursor->event)
        return error_set(ERANGE, "the trace ends at event %lu", cursor->moment.event - 1);
    if (history_is_interrupted(history))
        return error_set(EINTR, "interrupted");
    struct goal limit = goal ? *goal : NO_GOAL;
    bool is_due = pace_is_due(&history->pace);
    if (is_due && moment_is_anchor(&cursor->moment))
        waypoints_add(history);
    else if (is_due) /* From trap to trap, it might never rest at one. */
        limit.work = cursor->moment.work + 1;
    size_t passed = waypoints_count_before(history, cursor->moment.work + 1);
    history->before_move = cursor->moment;
    history->is_mid_move = true;
    TRY(goal ? cursor_run(cursor, limit, move) : cursor_step(cursor, move));
    history->is_mid_move = false;
    if (!cursor->moment.has_leapt)
        history->pace.work += cursor->moment.work - history->before_move.work;
    if (waypoints_count_before(history, cursor->moment.work + 1) != passed)
        pace_restart(&history->pace, false);
    history->furthest_work = MAX(history->furthest_work, cursor->moment.work);
    return 0;
}

void history_heed(struct history *history, struct traps *traps) {
    history->cursor.traps = traps ? traps : &history->cursor.no_traps;
    history->cursor.is_catching = traps;
}

static int run_to_goal(struct history *history, struct goal goal) {
    struct move move;
    while (!moment_has_reached(&history->cursor.moment, goal) && history->cursor.event)
        TRY(history_move(history, &goal, &move));
    return 0;
}

/* Whoever goes to a place will soon want to go to just before it. A retreat is likely to go on for
 * as long as it has, and each of its hits on the rest of the way will use a checkpoint. */
static int approach(struct history *history, uint64_t work) {
    const struct moment *now = &history->cursor.moment;
    uint64_t left = work - now->work, stride = left - left / APPROACH_FACTOR, uses = 1;
    if (history_is_retreating(history) && history->turning_event) {
        uint64_t gap = history->retreat_work + 1;
        stride = MIN(MAX(left / RETREAT_DIVISOR, gap), stride);
        uses = MIN(history->retreats, 1 + (left - stride) / gap);
    }
    TRY(run_to_goal(history, goal_at_work(now->work + stride)));
    if (now->work < work && pace_is_worthwhile(&history->pace, uses))
        waypoints_add(history);
    return 0;
}

int history_go_to_goal(struct history *history, struct goal goal) {
    const struct moment *now = &history->cursor.moment;
    history_heed(history, NULL);
    TRY(departure_go_for(history, goal));
    while (goal.work < work_after_leap(now->work + EVENT_WORK) &&
           now->work + NEAR_WORK < goal.work && history->cursor.event)
        TRY(approach(history, goal.work));
    return run_to_goal(history, goal);
}

int history_go_to_moment(struct history *history, const struct moment *moment) {
    struct journey journey;
    struct move move;
    journey_begin(&journey, moment);
    int status = history_go_to_goal(history, goal_at_work(moment->work));
    for (bool moved = true; status >= 0 && moved; moved = status > 0)
        status = journey_move(&journey, history, false, &move);
    journey_free(&journey);
    return MIN(status, 0);
}

int history_undo_leap(struct history *history, uint64_t *work) {
    struct cursor *cursor = &history->cursor;
    uint64_t leap = work_after_leap(MAX(*work, 1) - 1);
    const struct epoch *epoch = cursor_epoch(cursor, leap);
    if (!epoch || *work < leap)
        return 0;
    if (!epoch->is_measured) {
        history_heed(history, NULL);
        TRY(departure_go_for(history, goal_at_work(leap - 1)));
        TRY(run_to_goal(history, goal_at_work(leap)));
    }
    *work = epoch->final_work + 1;
    return 0;
}

void history_recover(struct history *history) {
    struct moment before = history->before_move;
    uint64_t event = history->cursor.is_somewhere ? history->cursor.moment.event : 0;
    history->is_interruptible = false;
    if (!history->is_mid_move)
        return;
    cursor_clear(&history->cursor);
    if (history_go_to_moment(history, &before) == 0 && event > before.event)
        history_go_to_goal(history, goal_at_event(event));
    history->is_mid_move = false;
}

int history_start(struct history *history, const struct session_options *options) {
    struct cursor *cursor = &history->cursor;
    struct tracefmt_error error;
    history->replay = options->replay;
    cursor->options = options;
    cursor->replayer.scope.outline = options->replay.outline;
    TRY(cursor_start(cursor, &history->replay));
    cursor->replayer.tracer.should_interrupt = wants_pause;
    cursor->replayer.tracer.context = history;
    starts_find(&history->starts, &history->replay);
    pace_start(&history->pace);
    if (tracefmt_reader_open_abridged(options->replay.path, &history->browser, &error) < 0)
        return error_from_trace(&error);
    return 0;
}

void history_finish(struct history *history) {
    waypoints_remove_all(history);
    cursor_finish(&history->cursor);
    starts_free(&history->starts);
    tracefmt_reader_close(history->browser);
}
