/* Exact places. A moment's work depends on the family and on the trace's snapshots, so a place
 * counts from the last event instead. */
#include <errno.h>

#include "base/alloc.h"
#include "base/error.h"
#include "replay/session_state.h"

enum { MOST_COUNTED_STEPS = 1 << 18 }; /* Some seconds' worth. */

/* For a moment that has not arrived. */
static uint64_t work_since_event(const struct cursor *cursor) {
    const struct replayed_thread *thread = cursor->thread;
    if (!thread)
        return 0;
    uint64_t before = cursor->replayer.has_ticks ? thread->ticks : thread->resumed_ticks;
    return thread->task->ticks - before + cursor->passes;
}

/* A trap has named the moment by its registers, so come there again by steps. */
static int count_steps(struct history *history) {
    struct moment end = history->cursor.moment;
    struct journey journey;
    struct move move;
    journey_begin(&journey, &end);
    int status = history_go_to_goal(history, goal_at_work(end.work));
    for (bool moved = true; status >= 0 && moved; moved = status > 0)
        status = journey_move(&journey, history, history->cursor.moment.steps < MOST_COUNTED_STEPS,
                              &move);
    journey_free(&journey);
    TRY(status);
    if (history->cursor.moment.has_leg || history->cursor.moment.steps > MOST_COUNTED_STEPS)
        return error_set(ERANGE,
                         "this point has no exact place: it is over %d instructions past the last "
                         "conditional branch",
                         MOST_COUNTED_STEPS);
    return 0;
}

int session_find_place(struct session *session, uint32_t thread, struct place *place) {
    const struct cursor *cursor = &session->history.cursor;
    const struct moment *now = &cursor->moment;
    struct session_stop stop;
    TRY(session_begin_move(session, &stop));
    session->history.is_interruptible = false;
    stop.thread = session->last_thread;
    TRY(session_end_move(
        session, now->has_leg && !now->arrived ? count_steps(&session->history) : 0, &stop));
    *place = session_name_place(session, thread);
    return 0;
}

struct place session_name_place(const struct session *session, uint32_t thread) {
    const struct cursor *cursor = &session->history.cursor;
    const struct moment *now = &cursor->moment;
    struct place place = {PLACE_EXACT, now->event - 1, .arrived = now->arrived, .thread = thread};
    if (now->arrived)
        return place;
    place.ticks = work_since_event(cursor);
    place.steps = now->steps;
    if (!now->has_leg)
        return place;
    const struct tracefmt_registers *registers = &cursor->thread->task->registers;
    uint64_t hash = tracefmt_register_hash(registers);
    place.pc = registers->pc;
    place.hash = place_hash(registers);
    place.steps = 0;
    for (const struct leg *leg = now->steps ? &now->leg : now->leg.earlier; leg; leg = leg->earlier)
        place.steps += leg->pc == place.pc && leg->register_hash == hash;
    return place;
}

/* What the event itself says, which saves a long way to nowhere. */
static bool has_room_for(const struct cursor *cursor, const struct tracefmt_event *event,
                         uint64_t ticks) {
    bool is_known = cursor->replayer.has_ticks && event->reach != TRACEFMT_REACH_STATE;
    return ticks <= (is_known ? event->ticks + event->arrivals : ENDLESS_WORK / 2);
}

/* Returns 0 if the next event comes first. */
static int go_to_place(struct session *session, const struct place *place) {
    struct history *history = &session->history;
    const struct cursor *cursor = &history->cursor;
    const struct moment *now = &cursor->moment;
    uint64_t next = place->event + 1;
    const struct tracefmt_event *event;
    struct move move;
    if (place->ticks || place->steps) {
        TRY(session_read_event(session, next, &event));
        if (!has_room_for(cursor, event, place->ticks))
            return 0;
    }
    /* The way back to the event can be long, and any later point tells its work as well. */
    bool is_past_it = place->ticks && now->event == next && !now->arrived &&
                      cursor_is_chosen(cursor, cursor->thread);
    if (!is_past_it)
        TRY(jump_to_event(session, next, place->arrived));
    /* How far a thread of another family has come makes no difference to this one. */
    if (place->arrived || now->event != next || !cursor->thread)
        return 1;
    uint64_t work = now->work - work_since_event(cursor) + place->ticks;
    TRY(history_go_to_goal(history, (struct goal){work, next + 1}));
    uint64_t ticks = cursor->thread ? cursor->thread->task->ticks : 0;
    for (uint64_t left = place->steps; cursor->thread && now->event == next && !now->arrived;) {
        const struct task *task = cursor->thread->task;
        if (place->pc && task->ticks != ticks)
            return error_set(ERANGE, "this place is not in the trace: a conditional branch comes "
                                     "before that address");
        if (place_counts(place, &task->registers) && left-- == 0)
            return 1;
        TRY(history_move(history, NULL, &move));
    }
    return 0;
}

int session_go_to_place(struct session *session, const struct place *place,
                        struct session_stop *stop) {
    TRY(session_begin_move(session, stop));
    stop->thread = place->thread;
    int status = go_to_place(session, place);
    if (status == 0) {
        AUTO_FREE char *text = place_text(place);
        status = error_set(ERANGE, "%s is not in this trace: event %lu comes before it", text,
                           place->event + 1);
    }
    return session_end_move(session, status < 0 ? status : 0, stop);
}
