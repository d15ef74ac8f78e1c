/* Tells gdb why the program has stopped. */
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/text.h"
#include "gdb/server.h"
#include "gdb/signals.h"
#include "syscall/effects.h"

void stops_reply(struct server *server, int signal, uint32_t thread, const char *fields) {
    static const unsigned wanted_at_once[] = {GDB_RBP, GDB_RSP, GDB_RIP};
    byte_buffer *reply = &server->reply;
    const struct task *task = session_task(server->session, thread);
    if (!task) {
        put_format(reply, "X%02x", signal_to_gdb(SIGKILL));
        return;
    }
    put_format(reply, "T%02xthread:", signal_to_gdb(signal));
    threads_put_id(server, reply, thread);
    put_format(reply, ";%s", fields);
    if (server->client_kind == CLIENT_LLDB)
        lldb_explain_stop(server, signal, thread, fields);
    struct register_file file;
    file.general = task->registers;
    for (size_t i = 0; i < ARRAY_LENGTH(wanted_at_once); i++) {
        uint64_t value;
        register_get(&file, server->xcr0, wanted_at_once[i], &value);
        put_format(reply, "%02x:", wanted_at_once[i]);
        put_hex(reply, &value, sizeof value);
        put_format(reply, ";");
    }
    server->thread = thread;
}

static void reply_with_fields(struct server *server, int signal, byte_buffer *fields) {
    vec_push(fields, '\0');
    stops_reply(server, signal, server->target->stop.thread, fields->items);
    vec_free(fields);
}

static void report_exec(struct server *server) {
    byte_buffer fields = {0};
    free(server->executable);
    server->executable = target_executable_name(server->target);
    server->image_event = session_image_event(server->session);
    if (server->client.execs) {
        points_forget(server, session_process(server->session)); /* gdb takes them to be gone. */
        memset(server->glibc_fields, 0, sizeof server->glibc_fields);
        put_format(&fields, "exec:");
        put_hex(&fields, server->executable, strlen(server->executable));
        put_format(&fields, ";");
    }
    reply_with_fields(server, SIGTRAP, &fields);
}

bool stops_report_new_image(struct server *server) {
    AUTO_FREE char *name = target_executable_name(server->target);
    if (!server->client.execs || (server->image_event == session_image_event(server->session) &&
                                  strcmp(name, server->executable) == 0))
        return false;
    report_exec(server);
    return true;
}

static int report_event(struct server *server, const struct session_stop *stop) {
    const struct tracefmt_event *event;
    TRY(session_read_event(server->session, stop->event, &event));
    const struct tracefmt_effect *spawn = effect_find(event, TRACEFMT_EFFECT_SPAWN);
    bool is_after = stop->reason == SESSION_AFTER_EVENT;
    byte_buffer fields = {0};
    if (is_after && resume_reports_fork(server, spawn)) {
        server->owes_vfork_done =
            server->client.vforks && (spawn->spawn.flags & TRACEFMT_SPAWN_SHARES_MEMORY);
        vec_push(&server->attached, spawn->spawn.process);
        put_format(&fields, "%s:p%lx.%lx;", server->owes_vfork_done ? "vfork" : "fork",
                   spawn->spawn.process, spawn->spawn.task);
    } else if (event->kind != TRACEFMT_EVENT_SIGNAL) {
        put_format(&fields, "syscall_%s:%lx;", is_after ? "return" : "entry", event->code);
    }
    /* gdb puts a breakpoint of its own where a signal has interrupted a step. */
    server->trusts_conditions &= !server->running || !server->running->stepping;
    server->owes_call_end = is_after;
    reply_with_fields(server, event->kind == TRACEFMT_EVENT_SIGNAL ? (int)event->code : SIGTRAP,
                      &fields);
    return 0;
}

static bool is_whole(const struct target *target) {
    struct tracefmt_summary summary;
    struct tracefmt_error error;
    return tracefmt_reader_summary(target->reader, &summary, &error) == 0 && summary.complete;
}

static void explain_end(struct server *server) {
    const struct outline_process *process = target_process(server->target);
    if (process->living_threads == 0 && process->status >= 0) {
        AUTO_FREE char *ending = text_wait_status((int)process->status);
        connection_say(&server->connection, "this is the end of process %u, which %s", process->id,
                       ending);
    } else if (is_whole(server->target)) {
        connection_say(&server->connection,
                       "the recording ends here, with process %u still running", process->id);
    } else {
        connection_say(&server->connection, "the recording is incomplete, and ends here");
    }
}

static void explain_start(struct server *server) {
    const struct outline_process *process = target_process(server->target);
    if (session_image_event(server->session) > process->first_event)
        connection_say(&server->connection,
                       "this program began here, with an exec; 'run %lu' goes to just before it",
                       session_image_event(server->session) - 1);
}

/* Front ends written for rr know the end by SIGKILL, and the start by no signal. gdb goes by the
 * field. */
int stops_report(struct server *server, const struct session_stop *stop) {
    byte_buffer fields = {0};
    int signal = SIGTRAP;
    server->target->stop = *stop;
    switch (stop->reason) {
    case SESSION_BEFORE_EVENT:
    case SESSION_AFTER_EVENT:
        return report_event(server, stop);
    case SESSION_EXEC:
        server->owes_call_end = true;
        report_exec(server);
        return 0;
    case SESSION_BREAKPOINT:
        put_format(&fields, "%s", server->client.swbreak ? "swbreak:;" : "");
        break;
    case SESSION_WATCHPOINT:
        put_format(&fields, "%swatch:%lx;", stop->watchpoint.reads ? "a" : "",
                   stop->watchpoint.address);
        break;
    case SESSION_START:
        explain_start(server);
        put_format(&fields, "replaylog:begin;");
        signal = 0;
        break;
    case SESSION_END:
        explain_end(server);
        put_format(&fields, "replaylog:end;");
        /* Delve repeats a step until it ends in a trap. */
        signal = server->client_kind == CLIENT_DELVE && server->running && server->running->stepping
                     ? SIGTRAP
                     : SIGKILL;
        break;
    case SESSION_INTERRUPTED:
        signal = SIGINT;
        break;
    case SESSION_THREAD_ENDED:
        signal = 0;
        break;
    case SESSION_ARRIVED:
    case SESSION_FAULT:
        break;
    }
    reply_with_fields(server, signal, &fields);
    return 0;
}

siginfo_t stops_signal_info(struct server *server) {
    const struct session_stop *stop = &server->target->stop;
    const struct outline_process *process = target_process(server->target);
    uint64_t number = stop->reason == SESSION_BEFORE_EVENT ? stop->event : 0;
    if (stop->reason == SESSION_END)
        number = process->fatal_event;
    siginfo_t info = {.si_signo = SIGTRAP, .si_code = SI_KERNEL};
    const struct tracefmt_event *event;
    if (!number || session_read_event(server->session, number, &event) < 0 ||
        event->task != server->thread)
        return info;
    const struct tracefmt_effect *effect = effect_find(event, TRACEFMT_EFFECT_SIGINFO);
    if (effect && effect->size == sizeof info)
        memcpy(&info, effect->data, sizeof info);
    return info;
}

int stops_repeat(struct server *server, struct scanner *packet) {
    TRY(packet_check(packet));
    server->thread = server->target->stop.thread;
    stops_reply(server, stops_signal_info(server).si_signo, server->thread, "");
    return 0;
}
