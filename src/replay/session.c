#include "replay/session.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/debug.h"
#include "base/trace_error.h"
#include "replay/search.h"
#include "replay/session_state.h"

enum { FIRST_PLACE = 2 }; /* The event that is next once there is a program. */

static struct replayed_thread *find_thread(const struct session *session, uint32_t id) {
    const struct cursor *cursor = &session->history.cursor;
    struct replayed_thread *thread = map_get_pointer(&cursor->replayer.threads, id);
    return cursor_is_chosen(cursor, thread) ? thread : NULL;
}

static struct replayed_thread *first_thread(const struct session *session) {
    const struct cursor *cursor = &session->history.cursor;
    return threads_first_of(&cursor->replayer, cursor->process);
}

static int start(struct session *session, const struct session_options *options) {
    struct history *history = &session->history;
    struct tracefmt_error error;
    TRY(history_start(history, options));
    if (tracefmt_reader_open_abridged(options->replay.path, &session->browser, &error) < 0)
        return error_from_trace(&error);
    TRY(history_go_to_goal(history, goal_at_event(FIRST_PLACE)));
    history->cursor.process = history->cursor.replayer.first_process;
    history_pause(history);
    return first_thread(session) ? 0 : error_set(ENODATA, "the trace has no events");
}

int session_open(const struct session_options *options, struct session **session) {
    *session = alloc_zeroed(sizeof **session);
    int status = start(*session, options);
    if (status == 0)
        return 0;
    AUTO_KEEP_ERROR;
    session_close(*session);
    *session = NULL;
    return status;
}

void session_close(struct session *session) {
    if (!session)
        return;
    while (session->bookmarks.count > 0)
        session_remove_bookmark(session, session->bookmarks.items[0]);
    vec_free(&session->bookmarks);
    checkpoint_free(&session->history.cursor, session->before_detour);
    history_finish(&session->history);
    if (session->browser)
        tracefmt_reader_close(session->browser);
    traps_free(&session->traps);
    free(session);
}

void session_choose_process(struct session *session, uint32_t process) {
    session->history.cursor.process = process;
}

uint32_t session_process(const struct session *session) {
    return session->history.cursor.process;
}

uint32_t session_process_of(const struct session *session, uint32_t thread) {
    const struct replayed_thread *found =
        map_get_pointer(&session->history.cursor.replayer.threads, thread);
    return found ? found->process : 0;
}

void session_set_quiet(struct session *session, bool quiet) {
    session->is_quiet = quiet;
}

uint64_t session_event(const struct session *session) {
    return session->history.cursor.moment.event;
}

/* Returns 0 at the end of the trace. */
static int browse_on(struct session *session, const struct tracefmt_event **event) {
    struct tracefmt_error error;
    int more = tracefmt_reader_next(session->browser, event, &error);
    return more < 0 ? error_from_trace(&error) : more;
}

int session_read_event(struct session *session, uint64_t number,
                       const struct tracefmt_event **event) {
    struct tracefmt_error error;
    if (tracefmt_reader_seek(session->browser, number, &error) < 0)
        return error_from_trace(&error);
    int more = browse_on(session, event);
    TRY(more);
    return more ? 0 : error_set(ERANGE, "the trace has events 1 to %lu", number - 1);
}

uint64_t session_image_event(const struct session *session) {
    const struct replayed_thread *thread = first_thread(session);
    return thread ? thread->image_event : 0;
}

static int compare_ids(const void *left, const void *right) {
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

size_t session_threads(const struct session *session, uint32_t **ids) {
    const struct map *threads = &session->history.cursor.replayer.threads;
    size_t count = 0;
    *ids = alloc_zeroed((threads->count + 1) * sizeof **ids);
    for (size_t i = 0; i < threads->capacity; i++)
        if (cursor_is_chosen(&session->history.cursor, (void *)threads->slots[i].value))
            (*ids)[count++] = threads->slots[i].key;
    qsort(*ids, count, sizeof **ids, compare_ids);
    return count;
}

struct task *session_task(const struct session *session, uint32_t thread) {
    const struct replayed_thread *found = find_thread(session, thread);
    return found ? found->task : NULL;
}

struct traps *session_traps(struct session *session) {
    return &session->traps;
}

/* Returns 1 if all that is left of the chosen process is the exits of its threads. */
static int is_at_end(struct session *session) {
    const struct cursor *cursor = &session->history.cursor;
    const struct tracefmt_event *event = cursor->event;
    if (!event || event->kind != TRACEFMT_EVENT_EXIT || !cursor_is_chosen(cursor, cursor->thread))
        return !event;
    AUTO_FREE uint32_t *ids = NULL;
    TRY(session_read_event(session, event->number, &event));
    for (size_t others = session_threads(session, &ids) - 1; others > 0;) {
        int more = browse_on(session, &event);
        if (more <= 0)
            return more;
        if (find_thread(session, event->task) && event->kind != TRACEFMT_EVENT_EXIT)
            return 0;
        others -= find_thread(session, event->task) != NULL;
    }
    return 1;
}

/* Returns 1 if the move is one to stop after. */
static int judge_move(struct session *session, const struct move *move, uint32_t stepping,
                      struct session_stop *stop) {
    *stop = (struct session_stop){
        .thread = move->thread, .event = session_event(session) - 1, .watchpoint = move->watched};
    if (move->execed) {
        traps_free(&session->traps); /* A debugger forgets them too. */
        stop->reason = SESSION_EXEC;
    } else if (move->watched.length) {
        stop->reason = SESSION_WATCHPOINT;
    } else if (move->caught == SESSION_CATCH_AFTER) {
        stop->reason = SESSION_AFTER_EVENT;
    } else if (move->caught) {
        stop->reason = SESSION_BEFORE_EVENT;
        stop->event++;
    } else if (stepping && move->thread == stepping && !find_thread(session, stepping)) {
        stop->reason = SESSION_THREAD_ENDED;
    } else if (!stepping || move->thread != stepping || !move->ended_step) {
        return 0;
    }
    return 1;
}

static bool stops_at_breakpoint(struct cursor *cursor, uint32_t stepping,
                                struct session_stop *stop) {
    if (!cursor_is_at_breakpoint(cursor) || cursor->thread->id == stepping ||
        !cursor_accepts_breakpoint(cursor))
        return false;
    *stop = (struct session_stop){.reason = SESSION_BREAKPOINT, .thread = cursor->thread->id};
    return true;
}

static int run_forwards(struct session *session, uint32_t stepping, bool heeds,
                        struct session_stop *stop) {
    struct history *history = &session->history;
    struct cursor *cursor = &history->cursor;
    history_heed(history, heeds ? &session->traps : NULL);
    /* The last stop was another thread's, so this one's breakpoint is still news. */
    if (cursor->event && cursor->event->task != session->last_thread &&
        stops_at_breakpoint(cursor, stepping, stop))
        return 0;
    int at_end;
    while ((at_end = is_at_end(session)) == 0) {
        struct move move;
        TRY(history_move(history, cursor->event->task == stepping ? NULL : &NO_GOAL, &move));
        if (heeds && judge_move(session, &move, stepping, stop))
            return 0;
        if (stops_at_breakpoint(cursor, stepping, stop))
            return 0;
    }
    *stop = (struct session_stop){.reason = SESSION_END,
                                  .event = cursor->event ? cursor->event->number : 0};
    return at_end < 0 ? at_end : 0;
}

static int begin_move(struct session *session, struct session_stop *stop) {
    struct history *history = &session->history;
    *stop = (struct session_stop){.reason = SESSION_ARRIVED};
    TRY(session_end_detour(session));
    history_resume(history);
    history->replay.quiet = session->is_quiet || history->cursor.options->replay.quiet;
    return 0;
}

/* A stop names the thread to blame if there is one, or else the one that the user has in mind. */
static int end_move(struct session *session, int status, struct session_stop *stop) {
    const struct cursor *cursor = &session->history.cursor;
    DEBUG_LOG("a move ends at work %lu, with status %d", cursor->moment.work, status);
    if (status < 0) {
        AUTO_KEEP_ERROR;
        history_recover(&session->history);
    }
    history_pause(&session->history);
    if (status == -EINTR)
        *stop = (struct session_stop){.reason = SESSION_INTERRUPTED};
    bool keeps_thread = stop->reason == SESSION_END || stop->reason == SESSION_START;
    uint32_t next = cursor->thread ? cursor->thread->id : 0;
    const uint32_t choices[] = {stop->thread, keeps_thread ? session->last_thread : 0, next,
                                session->last_thread};
    const struct replayed_thread *thread = first_thread(session);
    for (size_t i = ARRAY_LENGTH(choices); i-- > 0;)
        if (find_thread(session, choices[i]))
            thread = find_thread(session, choices[i]);
    stop->thread = session->last_thread = thread ? thread->id : 0;
    return status == -EINTR ? 0 : status;
}

static int complain_of_absence(const struct session *session, uint32_t thread) {
    return error_set(ESRCH, "%s %u does not exist at event %lu", thread ? "thread" : "process",
                     thread ? thread : session_process(session), session_event(session));
}

int session_run(struct session *session, enum session_direction direction, uint32_t stepping,
                struct session_stop *stop) {
    TRY(begin_move(session, stop));
    const struct replayed_thread *thread =
        stepping ? find_thread(session, stepping) : first_thread(session);
    int status;
    if (!thread)
        status = complain_of_absence(session, stepping);
    else if (direction == SESSION_FORWARDS)
        status = run_forwards(session, stepping, true, stop);
    else
        status = search_backwards(&session->history, &session->traps, stepping,
                                  stepping ? thread->thread_event : thread->process_event, stop);
    return end_move(session, status, stop);
}

static int go_to_event(struct session *session, uint64_t number, bool arrived) {
    struct history *history = &session->history;
    const struct cursor *cursor = &history->cursor;
    struct move move;
    struct goal goal = goal_at_event(number < FIRST_PLACE ? FIRST_PLACE : number);
    TRY(history_go_to_goal(history, goal));
    if (cursor->moment.event < number)
        return error_set(ERANGE, "the trace has events 1 to %lu", cursor->moment.event - 1);
    while (arrived && cursor->event && !cursor->moment.arrived)
        TRY(history_move(history, &goal, &move));
    return 0;
}

int session_go_to_event(struct session *session, uint64_t number, bool arrived,
                        struct session_stop *stop) {
    TRY(begin_move(session, stop));
    return end_move(session, go_to_event(session, number, arrived), stop);
}

static int go_to_ticks(struct session *session, uint32_t id, uint64_t ticks) {
    const struct cursor *cursor = &session->history.cursor;
    const struct replayed_thread *thread = find_thread(session, id);
    const struct tracefmt_event *event;
    if (!thread)
        return complain_of_absence(session, id);
    if (!cursor->replayer.has_ticks)
        return error_hint(error_set(EINVAL, "this trace has no ticks"), "go to an event instead");
    uint64_t counted = thread->first_ticks;
    if (ticks < counted)
        return error_set(ERANGE, "thread %u began this image with %lu ticks", id, counted);
    TRY(session_read_event(session, thread->thread_event, &event));
    int more;
    while ((more = browse_on(session, &event)) > 0 &&
           (event->task != id ||
            (event->kind != TRACEFMT_EVENT_EXIT && counted + event->ticks < ticks)))
        counted += event->task == id ? event->ticks : 0;
    TRY(more);
    if (!more || counted + event->ticks < ticks)
        return error_set(ERANGE, "thread %u has ticks %lu to %lu", id, thread->first_ticks,
                         counted);
    TRY(go_to_event(session, event->number, false));
    return history_go_to_goal(&session->history,
                              goal_at_work(cursor->moment.work + ticks - counted));
}

int session_go_to_ticks(struct session *session, uint32_t thread, uint64_t ticks,
                        struct session_stop *stop) {
    TRY(begin_move(session, stop));
    stop->thread = thread;
    return end_move(session, go_to_ticks(session, thread, ticks), stop);
}

int session_go_to_start(struct session *session, struct session_stop *stop) {
    TRY(begin_move(session, stop));
    const struct replayed_thread *thread = first_thread(session);
    stop->reason = SESSION_START;
    return end_move(session,
                    thread ? go_to_event(session, thread->process_event + 1, false)
                           : complain_of_absence(session, 0),
                    stop);
}

int session_go_to_end(struct session *session, struct session_stop *stop) {
    TRY(begin_move(session, stop));
    return end_move(session, run_forwards(session, 0, false, stop), stop);
}

int session_add_bookmark(struct session *session, struct bookmark **bookmark) {
    struct bookmark made = {.process = session_process(session)};
    TRY(session_end_detour(session));
    TRY(checkpoint_take(&session->history.cursor, &made.checkpoint));
    *bookmark = alloc_copy(&made, sizeof made);
    vec_push(&session->bookmarks, *bookmark);
    return 0;
}

int session_go_to_bookmark(struct session *session, const struct bookmark *bookmark,
                           struct session_stop *stop) {
    TRY(begin_move(session, stop));
    session_choose_process(session, bookmark->process);
    return end_move(session, history_return_to(&session->history, bookmark->checkpoint), stop);
}

void session_remove_bookmark(struct session *session, struct bookmark *bookmark) {
    for (size_t i = 0; i < session->bookmarks.count; i++)
        if (session->bookmarks.items[i] == bookmark)
            vec_remove(&session->bookmarks, i, 1);
    checkpoint_free(&session->history.cursor, bookmark->checkpoint);
    free(bookmark);
}
