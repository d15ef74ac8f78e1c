#include "replay/session.h"

#include <errno.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/debug.h"
#include "base/trace_error.h"
#include "replay/search.h"
#include "replay/session_state.h"
#include "replay/snapshots.h"
#include "replay/spread/scouts.h"
#include "snapshot/state.h"

struct replayed_thread *session_find_thread(const struct session *session, uint32_t id) {
    const struct cursor *cursor = &session->history.cursor;
    struct replayed_thread *thread = map_get_pointer(&cursor->replayer.threads, id);
    return cursor_is_chosen(cursor, thread) ? thread : NULL;
}

struct replayed_thread *session_first_thread(const struct session *session) {
    const struct cursor *cursor = &session->history.cursor;
    return threads_first_of(&cursor->replayer, cursor->process);
}

static int start(struct session *session, const struct session_options *options) {
    const struct outline *outline = options->replay.outline;
    cpu_list_find(&session->cpus, &options->replay.setup);
    TRY(history_start(&session->history, options));
    if (outline->processes.count == 0)
        return error_set(ENODATA, "the trace has no events");
    session_choose_process(session, outline->processes.items[0]->id);
    history_pause(&session->history);
    return 0;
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
    detour_calls_end(&session->detour);
    focus_free(session);
    history_finish(&session->history);
    traps_free(&session->traps);
    free(session);
}

void session_choose_process(struct session *session, uint32_t process) {
    session->history.cursor.process = process;
}

uint32_t session_process(const struct session *session) {
    return session->history.cursor.process;
}

/* Whether the thread exists at this point, in a family that is not being replayed. */
static bool is_elsewhere(const struct session *session, const struct outline_thread *thread) {
    uint64_t next = session_event(session);
    return thread && thread->first_event < next &&
           (!thread->last_event || thread->last_event >= next) &&
           !scope_has_thread(&session->history.cursor.replayer.scope, thread->id, next);
}

uint32_t session_process_of(const struct session *session, uint32_t thread) {
    const struct replayed_thread *found =
        map_get_pointer(&session->history.cursor.replayer.threads, thread);
    const struct outline_thread *known =
        outline_thread_at(session->history.replay.outline, thread, session_event(session) - 1);
    return found ? found->process : is_elsewhere(session, known) ? known->process->id : 0;
}

void session_set_quiet_before(struct session *session, uint64_t event) {
    session->history.replay.quiet_before = event;
}

void session_set_quiet(struct session *session, bool quiet) {
    session->is_quiet = quiet;
}

uint64_t session_first_event(const struct session *session) {
    return MAX(session->history.replay.outline->head_end, 1);
}

uint64_t session_event(const struct session *session) {
    return session->history.cursor.moment.event;
}

int session_read_on(struct session *session, const struct tracefmt_event **event) {
    struct tracefmt_error error;
    int more = tracefmt_reader_next(session->history.browser, event, &error);
    return more < 0 ? error_from_trace(&error) : more;
}

int session_read_event(struct session *session, uint64_t number,
                       const struct tracefmt_event **event) {
    struct tracefmt_error error;
    if (tracefmt_reader_seek(session->history.browser, number, &error) < 0)
        return error_from_trace(&error);
    int more = session_read_on(session, event);
    TRY(more);
    return more ? 0 : error_set(ERANGE, "the trace has events 1 to %lu", number - 1);
}

uint64_t session_image_event(const struct session *session) {
    const struct replayed_thread *thread = session_first_thread(session);
    return thread ? thread->image_event : 0;
}

static int compare_ids(const void *left, const void *right) {
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

size_t session_threads(const struct session *session, uint32_t **ids) {
    const struct map *threads = &session->history.cursor.replayer.threads;
    const struct outline_process *process =
        session_first_thread(session)
            ? NULL
            : outline_process_at(session->history.replay.outline, session_process(session),
                                 session_event(session) - 1);
    size_t count = 0;
    *ids = alloc_zeroed(((process ? process->threads.count : threads->count) + 1) * sizeof **ids);
    for (size_t i = 0; i < threads->capacity; i++)
        if (cursor_is_chosen(&session->history.cursor, (void *)threads->slots[i].value))
            (*ids)[count++] = threads->slots[i].key;
    for (size_t i = 0; process && i < process->threads.count; i++)
        if (is_elsewhere(session, process->threads.items[i]))
            (*ids)[count++] = process->threads.items[i]->id;
    qsort(*ids, count, sizeof **ids, compare_ids);
    return count;
}

struct task *session_task(const struct session *session, uint32_t thread) {
    const struct replayed_thread *found = session_find_thread(session, thread);
    return found ? found->task : NULL;
}

int session_gather(const struct session *session, const struct outline *outline,
                   struct snapshot_state *state) {
    const struct outline_process *process =
        outline_process_at(outline, session_process(session), state->event);
    return snapshots_gather(state, &session->history.cursor.replayer, outline,
                            outline_process_space(process, state->event)->family);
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
        int more = session_read_on(session, &event);
        if (more <= 0)
            return more;
        if (session_find_thread(session, event->task) && event->kind != TRACEFMT_EVENT_EXIT)
            return 0;
        others -= session_find_thread(session, event->task) != NULL;
    }
    return 1;
}

/* Returns 1 if the move is one to stop after. */
static int judge_move(struct session *session, const struct move *move, uint32_t stepping,
                      struct session_stop *stop) {
    *stop = (struct session_stop){.thread = move->thread,
                                  .event = session_event(session) - 1,
                                  .watchpoint = move->watched,
                                  .touched = move->touched};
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
    } else if (stepping && move->thread == stepping && !session_find_thread(session, stepping)) {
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

int session_run_forwards(struct session *session, uint32_t stepping, bool heeds,
                         struct session_stop *stop) {
    struct history *history = &session->history;
    struct cursor *cursor = &history->cursor;
    history->retreats = 0;
    history_heed(history, heeds ? &session->traps : NULL);
    /* The last stop was another thread's, so this one's breakpoint is still news. */
    if (cursor->event && cursor->event->task != session->last_thread &&
        stops_at_breakpoint(cursor, stepping, stop))
        return 0;
    int at_end;
    while ((at_end = is_at_end(session)) == 0) {
        struct move move;
        TRY(history_move(history, cursor->event->task == stepping ? NULL : &NO_GOAL, &move));
        if (move.execed) {
            history->is_interruptible = false;
            TRY(focus_on_present(session));
        }
        if (heeds && judge_move(session, &move, stepping, stop))
            return 0;
        if (stops_at_breakpoint(cursor, stepping, stop))
            return 0;
        if (scouts_are_ahead(session))
            return error_set(EINTR, "interrupted");
    }
    *stop = (struct session_stop){.reason = SESSION_END,
                                  .event = cursor->event ? cursor->event->number : 0};
    return at_end < 0 ? at_end : 0;
}

int session_begin_move(struct session *session, struct session_stop *stop) {
    struct history *history = &session->history;
    *stop = (struct session_stop){.reason = SESSION_ARRIVED};
    TRY(session_end_detour(session));
    session->moves++;
    history_resume(history);
    history->replay.quiet = session->is_quiet || history->cursor.options->replay.quiet;
    return 0;
}

/* A stop names the thread to blame if there is one, or else the one that the user has in mind. */
int session_end_move(struct session *session, int status, struct session_stop *stop) {
    const struct cursor *cursor = &session->history.cursor;
    DEBUG_LOG("a move ends at work %lu, with status %d", cursor->moment.work, status);
    if (status < 0) {
        AUTO_KEEP_ERROR;
        history_recover(&session->history);
        focus_recover(session);
    }
    history_pause(&session->history);
    if (status == -EINTR)
        *stop = (struct session_stop){.reason = SESSION_INTERRUPTED};
    bool keeps_thread = stop->reason == SESSION_END || stop->reason == SESSION_START;
    uint32_t next = cursor->thread ? cursor->thread->id : 0;
    const uint32_t choices[] = {stop->thread, keeps_thread ? session->last_thread : 0, next,
                                session->last_thread};
    const struct replayed_thread *thread = session_first_thread(session);
    for (size_t i = ARRAY_LENGTH(choices); i-- > 0;)
        if (session_find_thread(session, choices[i]))
            thread = session_find_thread(session, choices[i]);
    stop->thread = session->last_thread = thread ? thread->id : 0;
    return status == -EINTR ? 0 : status;
}

/* It cannot be interrupted, and is no move. */
static int attend(struct session *session) {
    struct history *history = &session->history;
    history_resume(history);
    history->is_interruptible = false;
    history->replay.quiet = true;
    int status = focus_on_present(session);
    if (status < 0) {
        AUTO_KEEP_ERROR;
        cursor_clear(&history->cursor);
        focus_recover(session);
    }
    history_pause(history);
    return status;
}

int session_attend(struct session *session) {
    AUTO_FREE uint32_t *ids = NULL;
    return session_first_thread(session) || !session_threads(session, &ids) ? 0 : attend(session);
}

int session_complain_of_absence(const struct session *session, uint32_t thread) {
    return error_set(ESRCH, "%s %u does not exist at event %lu", thread ? "thread" : "process",
                     thread ? thread : session_process(session), session_event(session));
}

static int run(struct session *session, enum session_direction direction, uint32_t stepping,
               const struct step_filter *filter, struct session_stop *stop) {
    TRY(session_end_detour(session));
    /* A child that has tasks may still be a stray in its parent's family. */
    TRY(session_first_thread(session) ? attend(session) : session_attend(session));
    TRY(session_begin_move(session, stop));
    const struct replayed_thread *thread =
        stepping ? session_find_thread(session, stepping) : session_first_thread(session);
    int status;
    if (!thread)
        status = session_complain_of_absence(session, stepping);
    else if (direction == SESSION_FORWARDS)
        status = session_run_forwards(session, stepping, true, stop);
    else
        status = search_backwards(&session->history, &session->traps, stepping, filter,
                                  MAX(stepping ? thread->thread_event : thread->process_event,
                                      session_first_event(session)),
                                  stop);
    return session_end_move(session, status, stop);
}

int session_run(struct session *session, enum session_direction direction, uint32_t stepping,
                struct session_stop *stop) {
    return run(session, direction, stepping, NULL, stop);
}

int session_step_back_to(struct session *session, uint32_t stepping,
                         const struct step_filter *filter, struct session_stop *stop) {
    return run(session, SESSION_BACKWARDS, stepping, filter, stop);
}
