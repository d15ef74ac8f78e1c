#include "replay/search.h"

#include <errno.h>
#include <sys/param.h>

#include "base/error.h"

enum {
    /* A stretch with more hits is split, and its last part searched first. */
    MOST_HITS = 64,
    MOST_FILTERED_STEPS = 1024,
    SPLIT_FACTOR = 4,
    /* A step back first looks close by, then this many times further, up to a checkpoint. */
    WIDENING = 16,
    WIDEST_GUESS = 1 << 16,
};

struct search {
    struct history *history;
    struct traps *traps;
    uint32_t stepping;
    const struct step_filter *filter;
    uint64_t first_event;
    const struct moment *origin;
    uint64_t first_work; /* Just after that event, once the search has been there. Else 0. */
};

struct hit {
    struct moment moment;
    struct session_stop stop;
    bool is_found;
    bool is_late; /* The moment is just after a watched access, rather than before it. */
};

struct scan {
    struct journey journey;
    struct hit caught; /* At the present moment, which is a hit unless it is the origin. */
    unsigned hits;
};

static struct hit hit_at(const struct moment *moment, enum session_reason reason, uint32_t thread) {
    return (struct hit){*moment, {reason, thread, .event = moment->event}, .is_found = true};
}

/* Returns 0 at the end of the stretch. */
static int scan_move(struct search *search, struct scan *scan, struct hit *hit) {
    struct cursor *cursor = &search->history->cursor;
    struct moment before = cursor->moment;
    bool steps = cursor->thread && cursor->thread->id == search->stepping;
    bool at_breakpoint = cursor_is_at_breakpoint(cursor);
    bool is_accepted = at_breakpoint && !steps && cursor_accepts_breakpoint(cursor);
    const struct step_filter *filter = steps ? search->filter : NULL;
    bool counts = !filter || filter->counts(filter->context, cursor->thread->task,
                                            before.arrived ? cursor->event : NULL);
    struct move move;
    int moved = journey_move(&scan->journey, search->history, steps, &move);
    if (moved <= 0)
        return moved;
    struct hit found = scan->caught;
    if (steps ? move.began_step && counts : is_accepted)
        found = hit_at(&before, steps ? SESSION_ARRIVED : SESSION_BREAKPOINT, move.thread);
    if (move.watched.length) {
        bool is_late = move.watched_by_cpu && !move.began_step;
        found = hit_at(is_late ? &cursor->moment : &before, SESSION_WATCHPOINT, move.thread);
        found.stop.watchpoint = move.watched;
        found.is_late = is_late;
    }
    if (found.is_found)
        *hit = found;
    scan->hits += found.is_found || at_breakpoint || filter;

    bool is_after = move.caught == SESSION_CATCH_AFTER;
    scan->caught =
        hit_at(&cursor->moment, is_after ? SESSION_AFTER_EVENT : SESSION_BEFORE_EVENT, move.thread);
    scan->caught.stop.event -= is_after;
    scan->caught.is_found = move.caught && !search->stepping;
    return 1;
}

/* Scans from the cursor, which is at an anchor. Returns 1 if it gave up, past a later one. */
static int scan_towards(struct search *search, const struct moment *end, struct hit *hit) {
    const struct moment *now = &search->history->cursor.moment;
    struct scan scan = {0};
    uint64_t start = now->work;
    unsigned most = search->filter ? MOST_FILTERED_STEPS : MOST_HITS;
    journey_begin(&scan.journey, end);
    history_heed(search->history, search->traps);
    int status;
    do
        status = scan_move(search, &scan, hit);
    while (status > 0 &&
           (scan.hits <= most || now->work == start || now->work + SPLIT_FACTOR >= end->work));
    if (scan.caught.is_found && (status > 0 || end != search->origin))
        *hit = scan.caught;
    journey_free(&scan.journey);
    return status;
}

/* Goes to the last anchor with no more work than this, or else to the start of the history. */
static int go_to_anchor(struct search *search, uint64_t work) {
    const struct moment *now = &search->history->cursor.moment;
    TRY(history_go_to_goal(search->history, goal_at_work(work)));
    if (now->work > work && now->event > search->first_event + 1)
        TRY(history_go_to_goal(search->history, goal_at_work(now->work - EVENT_WORK)));
    if (now->event <= search->first_event) {
        TRY(history_go_to_goal(search->history, goal_at_event(search->first_event + 1)));
        search->first_work = now->work;
    }
    return 0;
}

/* Finds the last hit between the cursor and `end`, if there is one. Each call has at most a quarter
 * of its caller's stretch. */
// NOLINTNEXTLINE(misc-no-recursion)
static int search_stretch(struct search *search, const struct moment *end, struct hit *hit) {
    const struct moment *now = &search->history->cursor.moment;
    struct moment middle;
    int gave_up;
    while ((gave_up = scan_towards(search, end, hit)) > 0) {
        uint64_t scanned = now->work, last = end->work;
        TRY(history_undo_leap(search->history, &last));
        last = MAX(last - (last != end->work), scanned);
        TRY(go_to_anchor(search, last - (last - scanned) / SPLIT_FACTOR));
        if (now->work == scanned)
            continue;
        struct moment start = *now;
        struct hit later = {0};
        TRY(search_stretch(search, end, &later));
        if (later.is_found) {
            *hit = later;
            return 0;
        }
        middle = start;
        end = &middle;
        TRY(go_to_anchor(search, scanned));
    }
    return gave_up;
}

/* In a retreat the next hit is likely to be about as far as the last. Returns how much work before
 * `end` is worth a look of its own, or 0. */
static uint64_t guess_next_hit(const struct search *search, const struct moment *end) {
    uint64_t gap = search->history->retreat_work, searched = search->origin->work - end->work;
    uint64_t likely = gap + gap / SPLIT_FACTOR + 2;
    if (!history_is_retreating(search->history) || gap > EPOCH_WORK / 2 ||
        searched > WIDENING * likely + WIDEST_GUESS)
        return 0;
    return searched < likely ? likely - searched : SPLIT_FACTOR * searched;
}

/* If it fails, `hit` has the moment back to which there is none. */
static int find_last_hit(struct search *search, struct hit *hit) {
    const struct moment *now = &search->history->cursor.moment, *end = search->origin;
    struct hit start = hit_at(end, SESSION_START, 0);
    for (uint64_t guess = 1;; guess = MIN(guess * WIDENING, WIDEST_GUESS)) {
        *hit = start;
        uint64_t limit = end->work + !moment_is_anchor(end);
        if (limit <= search->first_work)
            return 0;
        /* Each stretch pays for copying the pages that it writes, so far ones are not short. But
         * none is in two epochs. */
        uint64_t least =
            MIN((search->origin->work - end->work) / SPLIT_FACTOR, (limit - 1) % EPOCH_WORK);
        uint64_t from = history_start_before(search->history, limit - least), near = limit;
        uint64_t reach = search->stepping ? guess % WIDEST_GUESS : guess_next_hit(search, end);
        if (reach && from < work_after_leap(from)) {
            TRY(history_undo_leap(search->history, &near));
            from = MAX(history_start_before(search->history, near), near - MIN(reach, near));
        }
        TRY(go_to_anchor(search, from));
        if (now->work >= limit)
            return 0;
        struct moment earliest = *now;
        struct hit found = {0};
        TRY(search_stretch(search, end, &found));
        if (found.is_found) {
            *hit = found;
            return 0;
        }
        start.moment = earliest;
        end = &start.moment;
    }
}

/* If it is interrupted, that is the hit's reason. */
static int find_hit_before(struct search *search, struct moment origin, struct hit *hit) {
    search->origin = &origin;
    search->history->turning_event = origin.event;
    int status = find_last_hit(search, hit);
    search->history->turning_event = 0;
    search->origin = NULL;
    if (status != -EINTR)
        return status;
    hit->stop.reason = SESSION_INTERRUPTED;
    return 0;
}

/* For a late hit. Returns 1 if the cursor is just before the access, as most operands can tell. */
static int stop_short_of_access(struct search *search, const struct moment *after) {
    struct journey journey;
    struct move move;
    journey_begin(&journey, after);
    int status = history_go_to_goal(search->history, goal_at_work(after->work)) ?: 1;
    while (status > 0 && !journey_is_before_access(&journey, search->history, search->traps))
        status = journey_move(&journey, search->history, true, &move);
    journey_free(&journey);
    return status;
}

static int go_to_hit(struct search *search, struct hit *hit) {
    int is_there = hit->is_late ? stop_short_of_access(search, &hit->moment) : 0;
    if (is_there)
        return MIN(is_there, 0);
    /* The access is the last instruction's, unless the engine went on through a repeated one. */
    search->stepping = hit->stop.thread;
    for (int steps = hit->is_late ? 2 : 0; steps > 0; steps--) {
        TRY(find_hit_before(search, hit->moment, hit));
        if (hit->stop.reason == SESSION_WATCHPOINT)
            break;
    }
    return history_go_to_moment(search->history, &hit->moment);
}

int search_backwards(struct history *history, struct traps *traps, uint32_t stepping,
                     const struct step_filter *filter, uint64_t first_event,
                     struct session_stop *stop) {
    struct search search = {history, traps, stepping, filter, first_event, .origin = NULL};
    const struct cursor *cursor = &history->cursor;
    struct moment origin = cursor->moment;
    struct hit hit = hit_at(&origin, SESSION_ARRIVED, stepping);
    /* A moment that is named by steps tells the one before, but not what that step has touched. */
    if (origin.steps > 0 && !origin.arrived && cursor->thread->id == stepping &&
        traps->watchpoints.count == 0 && !filter)
        hit.moment.steps--;
    else
        TRY(find_hit_before(&search, origin, &hit));
    history->is_interruptible = false;
    TRY(go_to_hit(&search, &hit));
    *stop = hit.stop;
    if (!stepping) {
        history->retreats++;
        history->retreat_work = origin.work - hit.moment.work;
    }
    return 0;
}
