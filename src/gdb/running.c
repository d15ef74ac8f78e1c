/* Carries out a resumption, up to a stop that gdb wants to hear of and can take.
 *
 * To get a thread past a breakpoint, gdb lifts the breakpoint and steps that thread alone, and
 * fails an assertion if another one stops. But the recording decides who runs. So the breakpoint
 * stays for the others, and the first stop of theirs is deferred for gdb's next resumption. */
#include "base/error.h"
#include "gdb/server.h"

static tracee_address pc_of(const struct server *server, uint32_t thread) {
    const struct task *task = session_task(server->session, thread);
    return task ? task->registers.pc : 0;
}

static bool is_at_breakpoint(const struct server *server, uint32_t thread) {
    struct task *task = session_task(server->session, thread);
    return task && points_stop_task(server, task);
}

bool running_accepts(void *context, uint32_t thread, struct task *task) {
    const struct server *server = context;
    tracee_address pc = task->registers.pc;
    if (server->fence.breakpoints.count == 0)
        return pc == server->lifted || points_stop_task(server, task);
    return range_is_at_fence(server, thread, task) ||
           (server->running->direction == SESSION_FORWARDS && points_stop_task(server, task));
}

void running_drop_deferred(struct server *server) {
    if (server->deferred.place)
        session_remove_bookmark(server->session, server->deferred.place);
    server->deferred = (struct deferred_stop){0};
}

void running_forget(struct server *server) {
    running_drop_deferred(server);
    vec_free(&server->owed_watches.changed);
    server->owes_vfork_done = server->owes_call_end = false;
}

/* Returns 1 if the lone thread's step is still to be done. */
static int defer(struct server *server, struct session_stop *stop) {
    const struct resumption *running = server->running;
    /* Entering a system call will do as a step, and leaves no need to come back. */
    bool has_stepped = pc_of(server, running->stepping) != server->lifted;
    if (!server->deferred.stop.thread) {
        server->deferred = (struct deferred_stop){
            .stop = *stop, .pc = pc_of(server, stop->thread), .direction = running->direction};
        if (!has_stepped)
            TRY(session_add_bookmark(server->session, &server->deferred.place));
    }
    *stop = (struct session_stop){.reason = SESSION_ARRIVED, .thread = running->only};
    traps_free(session_traps(server->session)); /* Later stops will be found again. */
    return !has_stepped;
}

/* Returns 1 if the stop is one to go on from. */
static int passes_over(struct server *server, struct session_stop *stop) {
    const struct resumption *running = server->running;
    tracee_address pc = pc_of(server, running->stepping);
    if (stop->reason == SESSION_ARRIVED)
        return pc >= running->range_start && pc < running->range_end &&
               !is_at_breakpoint(server, running->stepping) && !server->deferred.stop.thread;
    if (!running->only || stop->thread == running->only || stop->reason == SESSION_EXEC ||
        !session_task(server->session, running->only))
        return 0;
    if (stop->reason == SESSION_START || stop->reason == SESSION_END ||
        stop->reason == SESSION_INTERRUPTED) {
        stop->thread = running->only;
        return 0;
    }
    return running->stepping ? defer(server, stop) : 1;
}

static void arm(struct server *server) {
    points_arm(server);
    if (server->lifted)
        traps_add_breakpoint(session_traps(server->session), server->lifted);
}

/* A short line is over in a few steps, while a breakpoint has its library translated anew. */
static int move(struct server *server, uint64_t moves_made, struct session_stop *stop) {
    enum { STEPS_BEFORE_RUNNING = 256 };
    const struct resumption *running = server->running;
    bool passes_calls =
        running->range_end && server->next_steps && server->next_steps++ > STEPS_BEFORE_RUNNING;
    bool hurries = running->range_end && (passes_calls || moves_made >= STEPS_BEFORE_RUNNING) &&
                   !server->deferred.stop.thread;
    int has_run = hurries ? range_run(server, passes_calls, stop) : 0;
    TRY(has_run);
    if (!has_run)
        return session_run(server->session, running->direction, running->stepping, stop);
    if (stop->reason != SESSION_EXEC)
        arm(server);
    return 0;
}

/* gdb may be stepping over a breakpoint, and would count it again at a stop in the same place. */
static bool steps_first(const struct server *server) {
    const struct resumption *running = server->running;
    return running->only && running->stepping && !running->range_end &&
           running->direction == server->owed_watches.direction;
}

static int run(struct server *server) {
    const struct resumption *running = server->running;
    struct session_stop stop;
    uint64_t moves_made = 0;
    server->lifted = running->only ? pc_of(server, running->stepping) : 0;
    arm(server);
    if (!steps_first(server))
        vec_free(&server->owed_watches.changed);
    points_note_contents(server);
    do {
        TRY(move(server, moves_made++, &stop));
        if (stop.reason == SESSION_WATCHPOINT)
            points_owe_changes(server, &stop);
        int goes_on = passes_over(server, &stop);
        TRY(goes_on);
        if (!goes_on)
            break;
        stop.reason = SESSION_INTERRUPTED;
        stop.thread = running->only ? running->only : stop.thread;
    } while (!server->target->watcher.poll(server, session_event(server->session)));
    if (running->only && !session_task(server->session, running->only) &&
        stop.reason != SESSION_EXEC && server->client.no_resumed) {
        server->target->stop = stop;
        put_format(&server->reply, "N");
        return 0;
    }
    const struct session_stop *owed =
        stop.reason == SESSION_ARRIVED ? points_take_owed(server) : NULL;
    return stops_report(server, owed ?: &stop);
}

/* These return 1 if they have answered. */

static int give_deferred_stop(struct server *server) {
    const struct resumption *running = server->running;
    const struct deferred_stop *deferred = &server->deferred;
    bool is_breakpoint = deferred->stop.reason == SESSION_BREAKPOINT;
    struct session_stop arrival;
    if (!deferred->stop.thread || deferred->direction != running->direction || running->only ||
        (is_breakpoint && !points_find(server, deferred->pc)))
        return 0;
    if (deferred->place) {
        server->must_finish = true;
        int status = session_go_to_bookmark(server->session, deferred->place, &arrival);
        server->must_finish = false;
        TRY(status);
    }
    if (is_breakpoint && !is_at_breakpoint(server, deferred->stop.thread))
        return 0;
    TRY(stops_report(server, &deferred->stop));
    return 1;
}

static int give_owed_stop(struct server *server) {
    const struct resumption *running = server->running;
    uint32_t thread = server->target->stop.thread;
    if (server->refusal)
        connection_say(&server->connection, "%s", server->refusal);
    free(server->refusal);
    server->refusal = NULL;
    if (server->owes_arrival) {
        server->owes_arrival = stops_report_new_image(server);
        if (!server->owes_arrival)
            stops_reply(server, 0, thread, "");
        return 1;
    }
    if (server->owes_vfork_done) {
        server->owes_vfork_done = false;
        stops_reply(server, SIGTRAP, thread, "vforkdone:;");
        return 1;
    }
    /* To gdb, a fork, an exec or a call's return stops a thread inside the instruction. */
    bool is_in_call = server->owes_call_end && running->direction == SESSION_FORWARDS;
    bool is_stepped = thread == running->stepping;
    server->owes_call_end = false;
    if (!is_in_call || !(is_stepped || (!running->only && is_at_breakpoint(server, thread))))
        return 0;
    TRY(stops_report(
        server, &(struct session_stop){.reason = is_stepped ? SESSION_ARRIVED : SESSION_BREAKPOINT,
                                       .thread = thread}));
    return 1;
}

int running_move(struct server *server) {
    int answered = calls_resume(server, server->running);
    if (answered)
        return answered;
    if (!session_task(server->session, server->target->stop.thread)) /* It is another process. */
        running_forget(server);
    answered = give_owed_stop(server);
    if (!answered)
        answered = give_deferred_stop(server);
    running_drop_deferred(server);
    if (answered)
        return answered;
    const struct session_stop *owed = steps_first(server) ? NULL : points_take_owed(server);
    return owed ? stops_report(server, owed) : run(server);
}
