/* A trap can stop the thread before any of the events that the engine has accepted. So those are
 * only events that change nothing in the supervisor, and what is left of them is read again.
 * A one-way cursor has no traps, so its batches take mappings and output too, and are never cut. */
#include <errno.h>
#include <limits.h>
#include <sys/param.h>

#include "base/allowance.h"
#include "base/error.h"
#include "base/tally.h"
#include "replay/cursor.h"

enum {
    /* Batches start small after a trap, since another may well follow soon. */
    SMALLEST_BATCH = 8,
    LARGEST_BATCH = 1 << 13,
    SWITCHES_WORTH_A_SEAT = 4,
    MOST_OUTPUT_STOPS = 64,     /* A stop gives a better report if the output differs. */
    MOST_TICKS_AHEAD = 1 << 25, /* Accepted output shows only at the next stop. */
};

/* Whether the thread can run on to the next event, and stay short of the goal. */
static bool can_run_on(const struct cursor *cursor, unsigned offered, struct goal goal) {
    const struct replayed_thread *thread = cursor->thread;
    const struct tracefmt_event *event = cursor->event;
    if (!event || event->task != thread->id || event->kind == TRACEFMT_EVENT_START ||
        event->number >= goal.event)
        return false;
    uint64_t ticks =
        cursor->replayer.has_ticks ? thread->ticks + event->ticks - thread->task->ticks : 0;
    if (cursor->replayer.is_one_way)
        return offered == 0 || ticks <= MOST_TICKS_AHEAD;
    return event->reach == TRACEFMT_REACH_STOP && event->kind != TRACEFMT_EVENT_SYSCALL_ENTRY &&
           cursor->moment.work + (uint64_t)offered * EVENT_WORK + ticks < goal.work;
}

/* Makes the next event's thread the cursor's, if the engine might bring it in. That costs a stop or
 * two, which only a run of switches repays. */
static void follow_switch(struct cursor *cursor) {
    const struct tracefmt_event *event = cursor->event;
    struct replayer *replayer = &cursor->replayer;
    if (observer_follows_code(replayer->options->observer)) /* Notes do not show a turn's end. */
        return;
    if (!event || event->task == cursor->thread->id || !replayer->is_one_way ||
        ++cursor->switches <= SWITCHES_WORTH_A_SEAT || replayer->has_strays ||
        !scope_has_thread(&replayer->scope, event->task, event->number))
        return;
    struct replayed_thread *next = map_get_pointer(&replayer->threads, event->task);
    if (next && next->task && !replayer->options->taps)
        cursor->thread = next;
}

/* The CPU would not see a watched operand, which the runtime moves. */
static bool has_watched_operand(const struct cursor *cursor) {
    const struct tracefmt_event *event = cursor->event;
    return event->kind == TRACEFMT_EVENT_INSTRUCTION && event->code == TRACEFMT_OPERAND &&
           traps_find_watchpoint(cursor->traps, event->arguments[0], event->arguments[1]);
}

/* For the event just accepted, if nobody wants to see any. Returns how many. */
static unsigned offer_repeats(struct cursor *cursor, struct goal goal) {
    struct replayer *replayer = &cursor->replayer;
    if (!replayer->is_one_way || replayer->options->observer)
        return 0;
    struct tracefmt_repeat repeats[MOST_REPEATS];
    size_t room = shortcut_room_for_repeats(replayer->engine);
    size_t count = tracefmt_reader_repeats(replayer->options->reader, repeats,
                                           MIN(room, goal.event - cursor->moment.event - 1),
                                           MOST_TICKS_AHEAD / MOST_REPEATS);
    if (count > 0)
        cursor->thread->ticks += shortcut_offer_repeats(replayer->engine, repeats, count);
    cursor->number_read = cursor->moment.event += count;
    return count;
}

/* Returns how many were accepted. The cursor has then read the one after them, and its thread is
 * that of the last. `reach` is the most ticks that any thread has to run. */
static unsigned offer(struct cursor *cursor, struct goal goal, uint64_t *reach) {
    struct replayer *replayer = &cursor->replayer;
    if (replayer->options->unbuffered || !(replayer->has_ticks || replayer->is_one_way))
        return 0;
    if (replayer->is_one_way && replayer->output_stops >= MOST_OUTPUT_STOPS)
        shortcut_accept_output(replayer->engine, effects_show_accepted, replayer);
    if (!replayer->is_one_way)
        shortcut_keep_copies(replayer->engine);
    else
        shortcut_accept_signals(replayer->engine);
    if (replayer->is_one_way && replayer->has_ticks)
        shortcut_accept_spins(replayer->engine);
    struct replayed_thread *last = cursor->thread;
    unsigned count = 0, most = replayer->is_one_way ? UINT_MAX : cursor->batch + SMALLEST_BATCH;
    while (count < most && can_run_on(cursor, count, goal) && !cursor_is_observed(cursor) &&
           !cursor_catches(cursor) && !watcher_find_write(cursor, &(struct range){0}) &&
           !has_watched_operand(cursor) && effects_offer(replayer, cursor->thread, cursor->event)) {
        cursor->thread->ticks += cursor->event->ticks;
        count += 1 + offer_repeats(cursor, goal);
        cursor->moment.event++;
        last = cursor->thread;
        *reach = MAX(*reach, last->ticks - last->task->ticks);
        cursor_read_event(cursor);
        follow_switch(cursor);
    }
    cursor->thread = last;
    if (cursor->event && cursor->event->task == last->id)
        cursor->switches = MIN(cursor->switches, 4 * SWITCHES_WORTH_A_SEAT) / 2;
    tallies[TALLY_EVENTS_BUFFERED] += count;
    return count;
}

/* Returns 1 if the thread has stopped short of an accepted event, which is then the moment's next,
 * at `*ticks` in all. */
static int run_accepted(struct cursor *cursor, struct task *task, uint64_t reach, struct stop *stop,
                        uint64_t *ticks) {
    struct replayer *replayer = &cursor->replayer;
    uint64_t missed;
    bool is_short;
    shortcut_set_reach(replayer->engine, reach);
    do {
        TRY(engine_run(replayer->engine, task, reach == NO_TICK_LIMIT ? reach : task->ticks + reach,
                       stop));
        task = stop->task;
        is_short = shortcut_pending(replayer->engine, &missed, ticks);
    } while (is_short && replayer->is_one_way &&
             (stop->kind == STOP_SIGNAL || (stop->kind == STOP_PAUSED && task->ticks <= *ticks)));
    shortcut_withdraw(replayer->engine);
    if (replayer->wrong_output_event) {
        cursor->moment.event = replayer->wrong_output_event;
        return error_set(EDIVERGED, "its output is not what was recorded");
    }
    if (is_short)
        cursor->moment.event = missed;
    return is_short;
}

/* The model of the space is ahead of a one-way thread that has missed an event, so it cannot go on.
 * If it came there as recorded, it was refused the event's change to its mappings. */
static int explain_miss(struct cursor *cursor, const struct stop *stop) {
    const struct tracefmt_event *event = cursor->event;
    cursor->thread->ticks += event->ticks;
    TRY(divergence_check_arrival(&cursor->replayer, cursor->thread, event, stop));
    if (event->effect_count == 1 && effect_changes_mappings(event->effects))
        return error_prepend(allowance_explain_refused_mapping(cursor->thread->task->tid),
                             "cannot map the program's memory");
    return error_set(EDIVERGED, "it did not come to the event as recorded");
}

int batch_run(struct cursor *cursor, struct goal goal, struct stop *stop) {
    struct replayer *replayer = &cursor->replayer;
    struct task *first = cursor->thread->task;
    uint64_t ticks, reach = 0;
    unsigned count = offer(cursor, goal, &reach);
    if (count == 0)
        return BATCH_EMPTY;
    const struct replayed_thread *last = cursor->thread;
    bool runs_on = can_run_on(cursor, count, goal) && cursor->event->reach == TRACEFMT_REACH_STOP;
    if (runs_on)
        reach = MAX(reach, last->ticks + cursor->event->ticks - last->task->ticks);
    else
        shortcut_pause_at_end(replayer->engine);
    /* A thread that has diverged might never stop, so it gets only one tick too many. */
    int is_short =
        run_accepted(cursor, first, replayer->has_ticks ? reach + 1 : NO_TICK_LIMIT, stop, &ticks);
    TRY(is_short);
    TRY(cursor_load_event(cursor));
    cursor->batch = is_short ? 0 : MIN(2 * cursor->batch + SMALLEST_BATCH, LARGEST_BATCH);
    if (!is_short)
        return runs_on ? BATCH_STOPPED : BATCH_FINISHED;
    cursor->thread->ticks = ticks - cursor->event->ticks;
    return replayer->is_one_way ? explain_miss(cursor, stop) : BATCH_STOPPED;
}
