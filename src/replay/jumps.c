/* Moves that pass over traps: to an event, a count of ticks, either end, or a bookmark. */
#include <sys/param.h>

#include "base/alloc.h"
#include "base/error.h"
#include "replay/session_state.h"

struct bookmark {
    struct checkpoint *checkpoint;
    uint32_t process;
};

int jump_to_event(struct session *session, uint64_t number, bool arrived) {
    struct history *history = &session->history;
    const struct cursor *cursor = &history->cursor;
    struct move move;
    uint64_t events = history->replay.outline->events;
    if (number > events + 1)
        return error_set(ERANGE, "the trace has events 1 to %lu", events);
    struct goal goal = goal_at_event(MAX(number, session_first_event(session) + 1));
    TRY(focus_on(session, goal.event - 1));
    size_t epoch = vec_count_leading(each, &cursor->epochs, each->last_event < goal.event);
    if (arrived && epoch < cursor->epochs.count &&
        cursor->epochs.items[epoch].last_event == goal.event)
        return history_go_to_goal(history, goal_at_work(work_after_leap(epoch * EPOCH_WORK)));
    TRY(history_go_to_goal(history, goal));
    if (cursor->moment.event != goal.event)
        return session_complain_of_absence(session, 0);
    while (arrived && cursor->event && !cursor->moment.arrived)
        TRY(history_move(history, &goal, &move));
    return 0;
}

int session_go_to_event(struct session *session, uint64_t number, bool arrived,
                        struct session_stop *stop) {
    TRY(session_begin_move(session, stop));
    return session_end_move(session, jump_to_event(session, number, arrived), stop);
}

static int go_to_ticks(struct session *session, uint32_t id, uint64_t ticks) {
    const struct cursor *cursor = &session->history.cursor;
    const struct replayed_thread *thread = session_find_thread(session, id);
    const struct tracefmt_event *event;
    if (!thread)
        return session_complain_of_absence(session, id);
    if (!cursor->replayer.has_ticks)
        return error_hint(error_set(EINVAL, "this trace has no ticks"), "go to an event instead");
    uint64_t counted = thread->first_ticks;
    if (ticks < counted)
        return error_set(ERANGE, "thread %u began this image with %lu ticks", id, counted);
    TRY(session_read_event(session, thread->thread_event, &event));
    int more;
    while ((more = session_read_on(session, &event)) > 0 &&
           (event->task != id ||
            (event->kind != TRACEFMT_EVENT_EXIT && counted + event->ticks < ticks)))
        counted += event->task == id ? event->ticks : 0;
    TRY(more);
    if (!more || counted + event->ticks < ticks)
        return error_set(ERANGE, "thread %u has ticks %lu to %lu", id, thread->first_ticks,
                         counted);
    TRY(jump_to_event(session, event->number, false));
    return history_go_to_goal(&session->history,
                              goal_at_work(cursor->moment.work + ticks - counted));
}

int session_go_to_ticks(struct session *session, uint32_t thread, uint64_t ticks,
                        struct session_stop *stop) {
    TRY(session_begin_move(session, stop));
    stop->thread = thread;
    return session_end_move(session, go_to_ticks(session, thread, ticks), stop);
}

int session_go_to_start(struct session *session, struct session_stop *stop) {
    TRY(session_begin_move(session, stop));
    const struct replayed_thread *thread = session_first_thread(session);
    stop->reason = SESSION_START;
    return session_end_move(session,
                            thread ? jump_to_event(session, thread->process_event + 1, false)
                                   : session_complain_of_absence(session, 0),
                            stop);
}

/* Returns 1 if the process does more than exit, in that event or a later one. */
static int acts_from(struct session *session, const struct outline_process *process,
                     uint64_t number) {
    const struct tracefmt_event *event;
    TRY(session_read_event(session, number, &event));
    int more = 1;
    for (; more > 0 && event->number <= process->last_event;
         more = session_read_on(session, &event)) {
        const struct outline_thread *thread =
            outline_thread_at(session->history.replay.outline, event->task, event->number);
        if (event->kind != TRACEFMT_EVENT_EXIT && thread && thread->process == process)
            return 1;
    }
    return MIN(more, 0);
}

/* The end is the first of the exits that close its life, so a later snapshot is of no use. */
static int go_to_end(struct session *session, const struct outline_process *process,
                     struct session_stop *stop) {
    const struct cursor *cursor = &session->history.cursor;
    uint64_t passed = outline_image_event(process);
    TRY(focus_on(session, process->last_event));
    for (size_t i = cursor->epochs.count; i-- > 0 && cursor->epochs.items[i].last_event > passed;) {
        uint64_t number = cursor->epochs.items[i].last_event;
        int acts = number > process->last_event ? 0 : acts_from(session, process, number);
        TRY(acts);
        passed = acts ? number : passed;
    }
    uint64_t next =
        cursor->is_somewhere && session_first_thread(session) ? session_event(session) : 0;
    if (next <= passed || next > process->last_event + 1)
        TRY(jump_to_event(session, passed + 1, false));
    return session_run_forwards(session, 0, false, stop);
}

int session_go_to_end(struct session *session, const struct outline_process *process,
                      struct session_stop *stop) {
    TRY(session_begin_move(session, stop));
    session_choose_process(session, process->id);
    session->last_thread = session->last_thread ?: process->id;
    return session_end_move(session, go_to_end(session, process, stop), stop);
}

int session_add_bookmark(struct session *session, struct bookmark **bookmark) {
    TRY(session_end_detour(session));
    struct bookmark made = {.process = session_process(session)};
    TRY(checkpoint_take(&session->history.cursor, &made.checkpoint));
    *bookmark = alloc_copy(&made, sizeof made);
    vec_push(&session->bookmarks, *bookmark);
    return 0;
}

int session_go_to_bookmark(struct session *session, const struct bookmark *bookmark,
                           struct session_stop *stop) {
    TRY(session_begin_move(session, stop));
    session_choose_process(session, bookmark->process);
    return session_end_move(session, history_return_to(&session->history, bookmark->checkpoint),
                            stop);
}

void session_remove_bookmark(struct session *session, struct bookmark *bookmark) {
    for (size_t i = 0; i < session->bookmarks.count; i++)
        if (session->bookmarks.items[i] == bookmark)
            vec_remove(&session->bookmarks, i, 1);
    checkpoint_free(&session->history.cursor, bookmark->checkpoint);
    free(bookmark);
}
