#include "replay/history.h"

#include <errno.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/error.h"

enum {
    MOST_CHECKPOINTS = 48,
    MOST_KEEPERS = 768,
    /* On the way to a goal, each checkpoint is this many times nearer to it than the last. */
    APPROACH_FACTOR = 64,
    NEAR_WORK = 4096,
    /* Less is quicker to run than to skip by a checkpoint. */
    WORTH_SKIPPING_WORK = 1 << 22,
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

/* How many checkpoints have less work. */
static size_t count_before(const struct history *history, uint64_t work) {
    return vec_count_leading(each, &history->checkpoints, (*each)->moment.work < work);
}

static void remove_checkpoint(struct history *history, size_t index) {
    struct checkpoint *removed = history->checkpoints.items[index];
    vec_remove(&history->checkpoints, index, 1);
    if (index < history->checkpoints.count) {
        struct checkpoint *next = history->checkpoints.items[index];
        next->fresh_bytes = MIN(next->fresh_bytes + removed->fresh_bytes, next->written_bytes);
    }
    checkpoint_free(&history->cursor, removed);
}

/* The earliest copy of the program takes the place of its own pages, and so costs nothing. */
static bool is_over_budget(const struct history *history) {
    uint64_t bytes = 0, keepers = 0;
    for (size_t i = 2; i < history->checkpoints.count; i++) {
        bytes += history->checkpoints.items[i]->fresh_bytes;
        keepers += history->checkpoints.items[i]->keepers.count;
    }
    return history->checkpoints.count > MOST_CHECKPOINTS || keepers > MOST_KEEPERS ||
           bytes > history->cursor.options->checkpoint_bytes;
}

/* The one that leaves the smallest gap for its distance from the present. */
static size_t find_least_missed(const struct history *history) {
    struct checkpoint *const *all = history->checkpoints.items;
    size_t count = history->checkpoints.count, best = 1;
    double now = (double)history->cursor.moment.work, least = 0;
    for (size_t i = 1; i < count; i++) {
        uint64_t next = i + 1 < count ? all[i + 1]->moment.work : history->furthest_work;
        double loss = (double)(next - all[i - 1]->moment.work) /
                      (__builtin_fabs((double)all[i]->moment.work - now) + 1);
        if (i == 1 || loss < least) {
            least = loss;
            best = i;
        }
    }
    return best;
}

/* A machine with no room for another only makes going back slower. */
static void add_checkpoint(struct history *history) {
    struct cursor *cursor = &history->cursor;
    size_t index = count_before(history, cursor->moment.work + 1);
    struct checkpoint *checkpoint;
    uint64_t start = clock_now_ns();
    bool is_new = history->checkpoints.items[index - 1]->moment.work != cursor->moment.work;
    if (is_new && checkpoint_take(cursor, &checkpoint) == 0) {
        *vec_make_room(&history->checkpoints, index, 1) = checkpoint;
        pace_learn(&history->pace, checkpoint, start);
    } else if (is_new) {
        for (size_t excess = history->checkpoints.count / 2; excess > 0; excess--)
            remove_checkpoint(history, find_least_missed(history));
    }
    while (is_over_budget(history))
        remove_checkpoint(history, find_least_missed(history));
    pace_restart(&history->pace, cursor->moment.work, false);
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
        add_checkpoint(history);
    else if (is_due) /* From trap to trap, it might never rest at one. */
        limit.work = cursor->moment.work + 1;
    size_t passed = count_before(history, cursor->moment.work + 1);
    history->before_move = cursor->moment;
    history->is_mid_move = true;
    TRY(goal ? cursor_run(cursor, limit, move) : cursor_step(cursor, move));
    history->is_mid_move = false;
    if (count_before(history, cursor->moment.work + 1) != passed)
        pace_restart(&history->pace, cursor->moment.work, false);
    history->furthest_work = MAX(history->furthest_work, cursor->moment.work);
    return 0;
}

void history_heed(struct history *history, struct traps *traps) {
    history->cursor.traps = traps ? traps : &history->cursor.no_traps;
    history->cursor.is_catching = traps;
}

static void remove_spoilt(struct history *history) {
    for (size_t i = history->checkpoints.count; i-- > 0;)
        if (!checkpoint_is_intact(history->checkpoints.items[i]))
            remove_checkpoint(history, i);
}

const struct checkpoint *history_checkpoint_before(struct history *history, uint64_t work) {
    remove_spoilt(history);
    return history->checkpoints.items[MAX(count_before(history, work), 1) - 1];
}

static int restore(struct history *history, const struct checkpoint *checkpoint) {
    history_heed(history, NULL);
    history->replay.quiet = true;
    int status = checkpoint_restore(&history->cursor, checkpoint);
    pace_restart(&history->pace, checkpoint->moment.work, true);
    return status;
}

static const struct checkpoint *find_start_for(struct history *history, struct goal goal) {
    remove_spoilt(history);
    size_t index = history->checkpoints.count - 1;
    while (index > 0 && (history->checkpoints.items[index]->moment.work > goal.work ||
                         history->checkpoints.items[index]->moment.event >= goal.event))
        index--;
    return history->checkpoints.items[index];
}

static int run_to_goal(struct history *history, struct goal goal) {
    struct move move;
    while (!moment_has_reached(&history->cursor.moment, goal) && history->cursor.event)
        TRY(history_move(history, &goal, &move));
    return 0;
}

int history_go_to_goal(struct history *history, struct goal goal) {
    const struct moment *now = &history->cursor.moment;
    const struct checkpoint *start = find_start_for(history, goal);
    history_heed(history, NULL);
    if (now->work == goal.work && moment_is_anchor(now))
        return 0;
    if (moment_has_reached(now, goal) || start->moment.work > now->work + WORTH_SKIPPING_WORK)
        TRY(restore(history, start));
    /* Whoever goes to a place will soon want to go to just before it. */
    while (goal.work < ENDLESS_WORK && now->work + NEAR_WORK < goal.work && history->cursor.event) {
        TRY(run_to_goal(history,
                        goal_at_work(goal.work - (goal.work - now->work) / APPROACH_FACTOR)));
        if (now->work < goal.work && pace_is_worthwhile(&history->pace))
            add_checkpoint(history);
    }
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

int history_return_to(struct history *history, const struct checkpoint *checkpoint) {
    if (checkpoint_is_intact(checkpoint))
        return restore(history, checkpoint);
    TRY(restore(history, history_checkpoint_before(history, checkpoint->moment.work)));
    return history_go_to_moment(history, &checkpoint->moment);
}

void history_recover(struct history *history) {
    struct moment before = history->before_move;
    uint64_t event = history->cursor.moment.event;
    if (!history->is_mid_move)
        return;
    history->is_mid_move = history->is_interruptible = false;
    if (restore(history, history_checkpoint_before(history, before.work + 1)) == 0 &&
        history_go_to_moment(history, &before) == 0 && event > before.event)
        history_go_to_goal(history, goal_at_event(event));
}

int history_start(struct history *history, const struct session_options *options) {
    struct cursor *cursor = &history->cursor;
    struct checkpoint *first;
    history->replay = options->replay;
    cursor->options = options;
    TRY(cursor_start(cursor, &history->replay));
    cursor->replayer.tracer.should_interrupt = wants_pause;
    cursor->replayer.tracer.context = history;
    TRY(checkpoint_take(cursor, &first));
    vec_push(&history->checkpoints, first);
    struct tracefmt_reader *reader = options->replay.reader;
    struct tracefmt_summary summary;
    struct tracefmt_error error;
    bool has_summary = tracefmt_reader_was_closed(reader) &&
                       tracefmt_reader_summary(reader, &summary, &error) == 0;
    pace_start(&history->pace, has_summary ? &summary : NULL);
    return 0;
}

void history_finish(struct history *history) {
    vec_each (checkpoint, &history->checkpoints)
        checkpoint_free(&history->cursor, *checkpoint);
    vec_free(&history->checkpoints);
    cursor_finish(&history->cursor);
}
