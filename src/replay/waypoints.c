/* The checkpoints that a history makes by itself, and which of them it gives up. */
#include <sys/param.h>

#include "base/clock.h"
#include "replay/history.h"

enum {
    MOST_CHECKPOINTS = 48,
    MOST_KEEPERS = 768,
    MOST_EVENTS_AHEAD = 1 << 12, /* That are read to see how much work is left. */
};

size_t waypoints_count_before(const struct history *history, uint64_t work) {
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

/* The one at the family's start stays, since it may have taken another family's replay to make. */
static size_t count_lasting(const struct history *history) {
    return waypoints_count_before(history, 1);
}

/* The earliest copy of the program takes the place of its own pages, and so costs nothing. */
static bool is_over_budget(const struct history *history) {
    uint64_t bytes = 0, keepers = 0;
    for (size_t i = count_lasting(history) + 1; i < history->checkpoints.count; i++) {
        bytes += history->checkpoints.items[i]->fresh_bytes;
        keepers += history->checkpoints.items[i]->keepers.count;
    }
    return history->checkpoints.count > MOST_CHECKPOINTS || keepers > MOST_KEEPERS ||
           bytes > history->cursor.options->checkpoint_bytes;
}

/* The one that leaves the smallest gap for its distance from the present. */
static size_t find_least_missed(const struct history *history) {
    struct checkpoint *const *all = history->checkpoints.items;
    size_t count = history->checkpoints.count, first = count_lasting(history), best = first;
    double now = (double)history->cursor.moment.work, least = 0;
    for (size_t i = first; i < count; i++) {
        uint64_t work = all[i]->moment.work;
        uint64_t previous = MAX(i ? all[i - 1]->moment.work : 0, work - work % EPOCH_WORK);
        uint64_t next = i + 1 < count ? all[i + 1]->moment.work : history->furthest_work;
        if (next >= work_after_leap(work))
            next = work + (work - previous);
        double loss = (double)(next - previous) / (__builtin_fabs((double)work - now) + 1);
        if (i == first || loss < least) {
            least = loss;
            best = i;
        }
    }
    return best;
}

/* To where the user has turned round, or else to the family's end, where most do. */
static uint64_t estimate_work_left(struct history *history) {
    const struct cursor *cursor = &history->cursor;
    uint64_t first = cursor->moment.event, count = 0, work = 0;
    uint64_t last = history->turning_event ?: family_last_event(cursor->family);
    const struct tracefmt_event *event;
    struct tracefmt_error error;
    if (last < first || tracefmt_reader_seek(history->browser, first, &error) < 0)
        return ENDLESS_WORK;
    for (; count < MIN(last + 1 - first, MOST_EVENTS_AHEAD) &&
           tracefmt_reader_next(history->browser, &event, &error) > 0;
         count++)
        work += scope_has_event(&cursor->replayer.scope, event) ? event->ticks + EVENT_WORK : 1;
    if (cursor->thread && cursor->replayer.has_ticks)
        work -= MIN(work, cursor->thread->task->ticks - cursor->thread->ticks);
    double share = (double)(count + 1) / (double)(last + 2 - first);
    return (uint64_t)MIN((double)work / share, (double)ENDLESS_WORK);
}

void waypoints_add(struct history *history) {
    struct cursor *cursor = &history->cursor;
    size_t index = waypoints_count_before(history, cursor->moment.work + 1);
    struct checkpoint *checkpoint;
    uint64_t start = clock_now_ns();
    bool is_new = index == waypoints_count_before(history, cursor->moment.work);
    cursor_remove_strays(cursor);
    if (is_new && checkpoint_take(cursor, &checkpoint) == 0) {
        *vec_make_room(&history->checkpoints, index, 1) = checkpoint;
        if (history->pace.work > 0)
            pace_learn(&history->pace, checkpoint, start);
        if (pace_is_sparse(&history->pace))
            pace_close_in(&history->pace, estimate_work_left(history));
    } else if (is_new) {
        for (size_t excess = history->checkpoints.count / 2; excess > 0; excess--)
            remove_checkpoint(history, find_least_missed(history));
    }
    history->furthest_work = MAX(history->furthest_work, cursor->moment.work);
    while (is_over_budget(history))
        remove_checkpoint(history, find_least_missed(history));
    pace_restart(&history->pace, false);
}

void waypoints_remove_spoilt(struct history *history) {
    for (size_t i = history->checkpoints.count; i-- > 0;)
        if (!checkpoint_is_intact(history->checkpoints.items[i]))
            remove_checkpoint(history, i);
}

void waypoints_remove_all(struct history *history) {
    vec_each (checkpoint, &history->checkpoints)
        checkpoint_free(&history->cursor, *checkpoint);
    vec_free(&history->checkpoints);
}
