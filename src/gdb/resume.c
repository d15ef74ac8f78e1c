/* The packets that move the replay, and those that say which events stop it. */
#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "gdb/server.h"
#include "gdb/signals.h"
#include "syscall/effects.h"

enum { FIRST_REPORT_SECONDS = 2 };

/* ---- Events that stop a run ---- */

static int scan_set(struct scanner *packet, bool *set, size_t size) {
    memset(set, 0, size);
    while (scan_has_more(packet)) {
        uint64_t member = scan_number(packet);
        scan_accept(packet, ";");
        if (member < size)
            set[member] = true;
    }
    return packet_check(packet);
}

int resume_pass_signals(struct server *server, struct scanner *packet) {
    TRY(scan_set(packet, server->passes, GDB_SIGNALS));
    return reply_ok(server);
}

int resume_catch_calls(struct server *server, struct scanner *packet) {
    bool catches = scan_number(packet), catches_all = catches && !scan_accept(packet, ";");
    TRY(scan_set(packet, server->catches_call, CATCHABLE_CALLS));
    if (catches_all)
        memset(server->catches_call, true, CATCHABLE_CALLS);
    return reply_ok(server);
}

bool resume_reports_fork(const struct server *server, const struct tracefmt_effect *spawn) {
    return spawn && spawn->spawn.task == spawn->spawn.process && server->client.forks &&
           server->client.multiprocess && server->running &&
           server->running->direction == SESSION_FORWARDS;
}

unsigned resume_catches(void *context, const struct tracefmt_event *event) {
    const struct server *server = context;
    const struct resumption *running = server->running;
    if (!running || (running->direction == SESSION_BACKWARDS && running->stepping))
        return 0;
    /* gdb must hear of a signal that interrupts a step, to run the handler to its end. */
    if (event->kind == TRACEFMT_EVENT_SIGNAL)
        return event->task == running->stepping || !server->passes[signal_to_gdb((int)event->code)]
                   ? SESSION_CATCH_BEFORE
                   : 0;
    if (resume_reports_fork(server, effect_find(event, TRACEFMT_EFFECT_SPAWN)))
        return SESSION_CATCH_AFTER;
    static const unsigned call_edges[TRACEFMT_EVENT_KINDS] = {
        [TRACEFMT_EVENT_SYSCALL] = SESSION_CATCH_BEFORE | SESSION_CATCH_AFTER,
        [TRACEFMT_EVENT_SYSCALL_ENTRY] = SESSION_CATCH_BEFORE,
        [TRACEFMT_EVENT_SYSCALL_EXIT] = SESSION_CATCH_AFTER,
    };
    bool is_repeat =
        event->kind == TRACEFMT_EVENT_SYSCALL_ENTRY && event->reach == TRACEFMT_REACH_NOWHERE;
    return !is_repeat && event->code < CATCHABLE_CALLS && server->catches_call[event->code]
               ? call_edges[event->kind]
               : 0;
}

/* ---- Running ---- */

/* To step after a skip, gdb continues to a breakpoint where it believes the thread to be. */
static struct resumption follow_skip(struct server *server, struct resumption asked) {
    if (server->skip.thread && !asked.stepping && points_find(server, server->skip.pc))
        asked.stepping = server->skip.thread;
    server->skip.thread = 0;
    return asked;
}

static int resume(struct server *server, const struct resumption *asked) {
    const struct resumption meant = follow_skip(server, *asked), *resumption = &meant;
    uint32_t named = resumption->stepping ? resumption->stepping : resumption->only;
    TRY(threads_choose(server, (struct thread_id){resumption->process, named}));
    server->running = resumption;
    server->report_due_ns = clock_now_ns() + (uint64_t)FIRST_REPORT_SECONDS * NS_PER_SECOND;
    int status = session_attend(server->session);
    if (status == 0)
        status = running_move(server);
    server->running = NULL;
    if (status < 0) { /* gdb waits for a stop, whatever has happened. */
        connection_say(&server->connection, "%s", error_message());
        server->reply.count = 0;
        stops_reply(server, 0, named ? named : server->target->stop.thread, "");
    }
    return 0;
}

/* The recording decides which signals come, so those that gdb asks for are dropped. */
int resume_by_actions(struct server *server, struct scanner *packet) {
    struct resumption resumption = {.direction = SESSION_FORWARDS};
    size_t actions = 0;
    for (; actions == 0 || scan_accept(packet, ";"); actions++) {
        bool steps = true;
        if (scan_accept(packet, "r")) {
            resumption.range_start = scan_number(packet);
            scan_expect(packet, ",");
            resumption.range_end = scan_number(packet);
        } else if (scan_accept(packet, "S")) {
            scan_number(packet);
        } else if (scan_accept(packet, "C")) {
            scan_number(packet);
            steps = false;
        } else if (!scan_accept(packet, "s")) {
            scan_expect(packet, "c");
            steps = false;
        }
        struct thread_id id =
            scan_accept(packet, ":") ? scan_thread_id(packet) : (struct thread_id){0};
        if (steps && !resumption.stepping)
            resumption.stepping = id.thread ? id.thread : server->thread;
        resumption.process = resumption.process ? resumption.process : id.process;
        resumption.only = actions == 0 ? id.thread : 0;
    }
    TRY(packet_check(packet));
    return resume(server, &resumption);
}

/* These packets name no thread. To step one and let all run, gdb has just read its state. */
static int resume_plainly(struct server *server, struct scanner *packet,
                          enum session_direction direction, bool steps) {
    if (direction == SESSION_FORWARDS && scan_has_more(packet))
        scan_number(packet);
    TRY(packet_check(packet));
    uint32_t only = server->resumed.thread, stepping = only ? only : server->thread;
    return resume(server, &(struct resumption){.direction = direction,
                                               .process = server->resumed.process,
                                               .stepping = steps ? stepping : 0,
                                               .only = server->client.multiprocess ? only : 0});
}

int resume_continue(struct server *server, struct scanner *packet) {
    return resume_plainly(server, packet, SESSION_FORWARDS, false);
}

int resume_step(struct server *server, struct scanner *packet) {
    return resume_plainly(server, packet, SESSION_FORWARDS, true);
}

int resume_back_continue(struct server *server, struct scanner *packet) {
    return resume_plainly(server, packet, SESSION_BACKWARDS, false);
}

int resume_back_step(struct server *server, struct scanner *packet) {
    return resume_plainly(server, packet, SESSION_BACKWARDS, true);
}

/* ---- `run` ---- */

/* Nothing, a place, or as in rr 'c' or 't' and a checkpoint or the selected thread's ticks.
 * gdb does not always say which that is, so our script adds ':' and the thread. */
static int go_to_place(struct server *server, char *place) {
    uint64_t number, thread = server->thread;
    char *colon = *place == 't' ? strchr(place, ':') : NULL;
    if (colon && commands_parse_number(colon + 1, &thread))
        *colon = '\0';
    if (!*place)
        return target_go_to_start(server->target);

    bool has_number = commands_parse_number(place + 1, &number);
    if (has_number && *place == 'c')
        return target_go_to_bookmark(server->target, number);
    if (has_number && *place == 't')
        return target_go_to_ticks(server->target, thread, number);
    struct place parsed;
    TRY(place_parse(place, &parsed));
    return target_go_to_place(server->target, parsed);
}

/* gdb has forgotten the process by now, so after a refusal it gets it back where it was. It then
 * continues, which must end at once. */
int resume_restart(struct server *server, struct scanner *packet) {
    scan_field(packet, ';');
    AUTO_FREE char *place = scan_hex_text(packet);
    while (scan_accept(packet, ";")) {
        AUTO_FREE char *before = place, *word = scan_hex_text(packet);
        place = alloc_printf("%s %s", before, word);
    }
    TRY(packet_check(packet));
    TRY(calls_end(server));
    free(server->refusal);
    server->refusal = go_to_place(server, place) < 0 ? alloc_printf("%s", error_message()) : NULL;
    if (server->client_kind != CLIENT_LLDB) /* It does not know that it has left its process. */
        points_forget(server, 0);
    server->attached.count = 1;
    server->attached.items[0] = session_process(server->session);
    server->owes_arrival = true;
    running_forget(server);
    stops_reply(server, SIGTRAP, server->target->stop.thread, "");
    return 0;
}
