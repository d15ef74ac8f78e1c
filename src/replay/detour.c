/* Lets a debugger call the program's functions. The replay itself becomes the copy: it is saved
 * first, and brought back afterwards. */
#include <sys/param.h>

#include "base/error.h"
#include "replay/session_state.h"

int session_begin_detour(struct session *session) {
    if (session->before_detour)
        return 0;
    detour_calls_begin(&session->detour, &session->history);
    return checkpoint_take(&session->history.cursor, &session->before_detour);
}

bool session_is_on_detour(const struct session *session) {
    return session->before_detour;
}

int session_end_detour(struct session *session) {
    struct checkpoint *saved = session->before_detour;
    if (!saved)
        return 0;
    session->before_detour = NULL;
    detour_calls_end(&session->detour);
    int status = history_return_to(&session->history, saved);
    checkpoint_free(&session->history.cursor, saved);
    return status;
}

/* Returns 1 if there is a reason to stop. */
static int run_once(struct session *session, struct replayed_thread *thread, bool step,
                    struct session_stop *result) {
    struct engine *engine = session->history.cursor.replayer.engine;
    struct stop stop;
    engine_set_traps(engine, &session->traps);
    TRY(step ? engine_step(engine, thread->task, &stop)
             : engine_run(engine, thread->task, NO_TICK_LIMIT, &stop));
    if (stop.kind == STOP_BEFORE_SYSCALL)
        TRY(cursor_enter_call(&session->history.cursor, thread->task, &stop));
    if (stop.kind == STOP_SYSCALL)
        thread->task->registers.general[RAX] =
            stop.legacy_call ? -ENOSYS : detour_calls_answer(&session->detour, thread);
    if (stop.kind == STOP_INSTRUCTION)
        TRY(engine_run_intercepted(engine, thread->task, &stop));
    const struct watchpoint *watched = traps_find_slot(&session->traps, stop.watched);
    if (stop.kind == STOP_FAULT)
        *result = (struct session_stop){.reason = SESSION_FAULT, .signal = stop.signal.si_signo};
    else if (stop.kind == STOP_BREAKPOINT)
        *result = (struct session_stop){.reason = SESSION_BREAKPOINT};
    else if (watched)
        *result = (struct session_stop){.reason = SESSION_WATCHPOINT, .watchpoint = *watched};
    else
        return 0;
    return 1;
}

int session_run_detour(struct session *session, uint32_t thread, bool step,
                       struct session_stop *stop) {
    struct history *history = &session->history;
    struct replayed_thread *running;
    TRY(session_begin_detour(session));
    TRY(threads_find(&history->cursor.replayer, thread, &running));
    history_resume(history);
    *stop = (struct session_stop){.reason = SESSION_ARRIVED};
    int status = run_once(session, running, true, stop);
    while (status == 0 && !step && !history_is_interrupted(history))
        status = run_once(session, running, false, stop);
    if (status == 0 && !step)
        stop->reason = SESSION_INTERRUPTED;
    stop->thread = thread;
    history_pause(history);
    return MIN(status, 0);
}
