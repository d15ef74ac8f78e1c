/* Runs the functions that gdb calls in a copy of the program, and refuses every other change.
 *
 * No packet announces a call. But gdb saves the thread's siginfo before it prepares one, and puts
 * it back afterwards, so the writes in between are a call's. Calls nest: a string argument is put
 * in place with malloc. The copy stays until the command is over, as gdb's script tells us, or
 * until the replay moves, since gdb has yet to read what the result points to. */
#include <errno.h>

#include "base/error.h"
#include "base/log.h"
#include "gdb/server.h"

void calls_note_save(struct server *server) {
    server->call.depth++;
}

int calls_note_restore(struct server *server) {
    struct function_call *call = &server->call;
    struct task *copy = call->thread ? session_task(server->session, call->thread) : NULL;
    call->depth -= call->depth > 0;
    call->thread = 0;
    call->return_address = 0;
    return copy ? register_file_store(&call->saved, copy) : 0;
}

int calls_allow_write(struct server *server, struct task **task) {
    struct function_call *call = &server->call;
    if (call->depth == 0) {
        error_set(EPERM, "a recording cannot be changed: the replay would no longer match it. "
                         "Only calls such as 'print f(x)' can write, to a throwaway copy");
        if (!server->client.error_messages) /* gdb would not show it for memory. */
            log_message("%s", error_message());
        return -EPERM;
    }
    if (!session_is_on_detour(server->session))
        TRY(session_begin_detour(server->session));
    TRY(threads_task(server, task));
    if (call->thread)
        return 0;
    call->thread = server->thread;
    return register_file_fetch(&call->saved, *task);
}

int calls_end(struct server *server) {
    server->call.depth = server->call.thread = 0;
    server->call.return_address = 0;
    return session_is_on_detour(server->session) ? session_end_detour(server->session) : 0;
}

/* gdb has pushed a return address, and put a breakpoint there. Returns it, or 0. */
static tracee_address find_return_address(const struct server *server) {
    struct task *copy = session_task(server->session, server->call.thread);
    tracee_address address = 0;
    if (copy && copy->registers.general[RSP] != server->call.saved.general.general[RSP])
        state_read(copy, copy->registers.general[RSP], &address, sizeof address);
    return points_find(server, address) ? address : 0;
}

/* The user's breakpoints and watchpoints are about the recording, so the copy passes them. */
static int run_copy(struct server *server, const struct resumption *resumption) {
    struct function_call *call = &server->call;
    struct traps *traps = session_traps(server->session);
    traps_free(traps);
    traps_add_breakpoint(traps, call->return_address);
    uint32_t thread = resumption->stepping ? resumption->stepping : call->thread;
    struct session_stop stop;
    TRY(session_run_detour(server->session, thread, resumption->stepping, &stop));
    const struct task *copy = session_task(server->session, thread);
    if (copy && copy->registers.pc == call->return_address) {
        stops_reply(server, SIGTRAP, thread, server->client.swbreak ? "swbreak:;" : "");
    } else if (stop.reason == SESSION_ARRIVED) {
        stops_reply(server, SIGTRAP, thread, "");
    } else {
        if (server->client_kind != CLIENT_LLDB) /* It interrupts a slow call, and resumes it. */
            call->return_address = 0;
        stops_reply(server, stop.reason == SESSION_FAULT ? stop.signal : SIGINT, thread, "");
    }
    return 1;
}

int calls_resume(struct server *server, const struct resumption *resumption) {
    struct function_call *call = &server->call;
    if (call->thread && !call->return_address)
        call->return_address = find_return_address(server);
    if (call->return_address && resumption->direction == SESSION_FORWARDS)
        return run_copy(server, resumption);
    if (call->thread)
        connection_say(&server->connection,
                       "the changed copy is thrown away; the recording goes on");
    return calls_end(server);
}
