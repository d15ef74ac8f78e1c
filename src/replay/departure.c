/* Where the way to a goal begins: at the present, a checkpoint, a snapshot, or the family's origin,
 * which is its first exec or the fork that it stems from. */
#include <sys/param.h>

#include "base/debug.h"
#include "base/error.h"
#include "replay/history.h"
#include "syscall/effects.h"

/* Less is quicker to run than to skip by a checkpoint. */
enum { WORTH_SKIPPING_WORK = 1 << 22 };

uint64_t history_start_before(struct history *history, uint64_t work) {
    waypoints_remove_spoilt(history);
    size_t count = waypoints_count_before(history, work);
    uint64_t epoch = MIN((MAX(work, 1) - 1) / EPOCH_WORK, history->cursor.epochs.count);
    return MAX(count ? history->checkpoints.items[count - 1]->moment.work : 0, epoch * EPOCH_WORK);
}

/* Call it before the cursor's tasks are replaced. */
static void begin_leaving(struct history *history) {
    history_heed(history, NULL);
    history->replay.quiet = true;
    history->is_mid_move = history->cursor.is_somewhere;
    history->before_move = history->cursor.moment;
}

static int restore(struct history *history, const struct checkpoint *checkpoint) {
    begin_leaving(history);
    TRY(checkpoint_restore(&history->cursor, checkpoint));
    history->is_mid_move = false;
    pace_restart(&history->pace, true);
    return 0;
}

/* For a start that a checkpoint is quicker to come back to. */
static int settle_at(struct history *history, struct moment moment) {
    TRY(cursor_set_moment(&history->cursor, moment));
    history->is_mid_move = false;
    pace_restart(&history->pace, true);
    waypoints_add(history);
    return 0;
}

/* The first event after the fork that the family starts from, or 0. */
static uint64_t event_after_fork(const struct family *family) {
    return family->eldest->parent ? family->eldest->first_event + 1 : 0;
}

static int run_to_fork(struct history *history, uint64_t number) {
    struct cursor *cursor = &history->cursor;
    struct move move;
    TRY(starts_begin(&history->starts, cursor, number ? number - 1 : 0));
    while (cursor->event && cursor->moment.event < number) {
        if (history_is_interrupted(history))
            return error_set(EINTR, "interrupted");
        pace_restart(&history->pace, true); /* These moments are not the family's. */
        TRY(cursor_run(cursor, goal_at_event(number), &move));
    }
    return 0;
}

static int go_to_origin(struct history *history) {
    struct cursor *cursor = &history->cursor;
    begin_leaving(history);
    int status = run_to_fork(history, event_after_fork(cursor->family));
    cursor->is_somewhere = false;
    TRY(status);
    return settle_at(history, (struct moment){.event = cursor->moment.event});
}

/* Whether a snapshot after the event shows the arrival at it too, as at a fatal signal. */
static bool changes_nothing(struct history *history, uint64_t number) {
    const struct tracefmt_event *event;
    struct tracefmt_error error;
    if (tracefmt_reader_seek(history->browser, number, &error) < 0 ||
        tracefmt_reader_next(history->browser, &event, &error) <= 0)
        return false;
    for (size_t i = 0; i < event->effect_count; i++)
        if (effect_layout(event->effects[i].kind)->role != EFFECT_ONLY_INFORMS &&
            event->effects[i].kind != TRACEFMT_EFFECT_WATCH &&
            event->effects[i].kind != TRACEFMT_EFFECT_VECTOR_CHECK)
            return false;
    return event->kind == TRACEFMT_EVENT_SIGNAL || event->kind == TRACEFMT_EVENT_PREEMPTION;
}

/* Whether the goal is this moment, or comes after it. */
static bool leads_to(const struct moment *moment, struct goal goal) {
    return !moment_has_reached(moment, goal) ||
           (moment_is_anchor(moment) && moment->work <= goal.work && moment->event <= goal.event &&
            (moment->work == goal.work || moment->work % EPOCH_WORK == 0));
}

/* Tries the snapshots that lead to the goal from further on than `work`. Returns 1 if one did. */
static int try_snapshots(struct history *history, struct goal goal, uint64_t work) {
    struct cursor *cursor = &history->cursor;
    for (size_t i = cursor->epochs.count; i-- > 0 && work_after_leap(i * EPOCH_WORK) > work;) {
        const struct epoch *epoch = &cursor->epochs.items[i];
        struct moment before = {work_after_leap(i * EPOCH_WORK), epoch->last_event, .arrived = true,
                                .has_leapt = true};
        struct moment after = {.work = (i + 1) * EPOCH_WORK, .event = epoch->last_event + 1};
        if (epoch->next->has_failed || !leads_to(&before, goal))
            continue;
        const struct moment *moment = changes_nothing(history, before.event) ? &before : &after;
        if (!leads_to(moment, goal))
            continue;
        struct moment left = cursor->moment;
        bool was_somewhere = cursor->is_somewhere;
        if (!starts_load(&history->starts, epoch->next, cursor))
            continue;
        begin_leaving(history);
        history->is_mid_move = was_somewhere;
        history->before_move = left;
        TRY(settle_at(history, *moment));
        return 1;
    }
    return 0;
}

static const struct checkpoint *find_checkpoint_for(struct history *history, struct goal goal) {
    waypoints_remove_spoilt(history);
    for (size_t i = history->checkpoints.count; i-- > 0;) {
        const struct checkpoint *checkpoint = history->checkpoints.items[i];
        if (leads_to(&checkpoint->moment, goal) || checkpoint->moment.work == 0)
            return checkpoint;
    }
    return NULL;
}

int departure_go_for(struct history *history, struct goal goal) {
    const struct cursor *cursor = &history->cursor;
    const struct checkpoint *checkpoint = find_checkpoint_for(history, goal);
    uint64_t saved = checkpoint ? checkpoint->moment.work : 0, now = cursor->moment.work;
    bool is_on_the_way = cursor->is_somewhere && leads_to(&cursor->moment, goal);
    int has_loaded = try_snapshots(history, goal, is_on_the_way ? MAX(saved, now) : saved);
    if (has_loaded)
        return MIN(has_loaded, 0);
    if (is_on_the_way && cursor->is_somewhere && saved <= now + WORTH_SKIPPING_WORK)
        return 0;
    return checkpoint ? restore(history, checkpoint) : go_to_origin(history);
}

static void find_epochs(struct history *history) {
    struct cursor *cursor = &history->cursor;
    uint64_t latest = cursor->family->eldest->first_event;
    cursor->epochs.count = 0;
    vec_each (start, &history->starts.all)
        if (start->family == cursor->family && start->label->event > latest &&
            cursor->epochs.count + 2 < ENDLESS_WORK / EPOCH_WORK &&
            start_is_whole(start, history->replay.outline))
            vec_push(&cursor->epochs, {.last_event = latest = start->label->event, .next = start});
}

int history_enter(struct history *history, const struct family *family) {
    struct cursor *cursor = &history->cursor;
    struct scope *scope = &cursor->replayer.scope;
    if (cursor->family == family)
        return 0;
    DEBUG_LOG("entering the family of process %u", family->eldest->process->id);
    /* A child that is a stray lasts no longer than the moment of its fork. */
    bool is_at_fork = cursor->is_somewhere && cursor->moment.event == event_after_fork(family) &&
                      threads_first_of(&cursor->replayer, family->eldest->process->id) &&
                      !scope_has_family(scope, family, cursor->moment.event);
    waypoints_remove_all(history);
    cursor->family = family;
    scope_free(scope);
    scope_add(scope, family, UINT64_MAX);
    find_epochs(history);
    history->furthest_work = 0;
    history->is_mid_move = false;
    pace_start(&history->pace);
    if (is_at_fork)
        return settle_at(history, (struct moment){.event = cursor->moment.event});
    cursor_clear(cursor);
    return 0;
}

int history_return_to(struct history *history, const struct checkpoint *checkpoint) {
    TRY(history_enter(history, checkpoint->family));
    if (checkpoint_is_intact(checkpoint))
        return restore(history, checkpoint);
    cursor_clear(&history->cursor);
    return history_go_to_moment(history, &checkpoint->moment);
}
