#include "gdb/server.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/debug.h"
#include "base/error.h"
#include "base/text.h"
#include "engine/cpu.h"
#include "unwind/site.h"

enum { REPORT_SECONDS = 5, MOST_LOGGED = 200 };

static volatile sig_atomic_t was_signalled; /* Shared with the signal handler. */

static void note_signal(int signal) {
    (void)signal;
    was_signalled = true;
}

void server_catch_interrupts(void) {
    sigaction(SIGINT, &(struct sigaction){.sa_handler = note_signal, .sa_flags = SA_RESTART}, NULL);
}

static bool poll_debugger(void *context, uint64_t event) {
    struct server *server = context;
    if (server->running && clock_now_ns() >= server->report_due_ns) {
        server->report_due_ns = clock_now_ns() + (uint64_t)REPORT_SECONDS * NS_PER_SECOND;
        connection_say(&server->connection, "%s: at event %lu of %lu; Ctrl-C stops",
                       server->running->direction == SESSION_BACKWARDS ? "searching backwards"
                                                                       : "running",
                       event, server->target->outline.events);
    }
    if (server->must_finish)
        return false;
    /* A search of writes lets gdb see to Ctrl-C itself, which needs a reply now and then. */
    return connection_was_interrupted(&server->connection) || was_signalled ||
           (server->search && clock_now_ns() >= server->report_due_ns);
}

int packet_check(const struct scanner *packet) {
    return scan_finished(packet) ? 0 : error_set(EINVAL, "the packet is malformed");
}

int reply_ok(struct server *server) {
    put_format(&server->reply, "OK");
    return 0;
}

static int agree(struct server *server, struct scanner *packet) {
    (void)packet;
    return reply_ok(server);
}

static int exchange_features(struct server *server, struct scanner *packet) {
    struct client_features *client = &server->client;
    const struct {
        const char *name;
        bool *is_understood;
    } features[] = {
        {"multiprocess+", &client->multiprocess},
        {"swbreak+", &client->swbreak},
        {"fork-events+", &client->forks},
        {"vfork-events+", &client->vforks},
        {"exec-events+", &client->execs},
        {"no-resumed+", &client->no_resumed},
        {"error-message+", &client->error_messages},
    };
    *client = (struct client_features){0};
    put_format(&server->reply,
               "PacketSize=%x;QStartNoAckMode+;ReverseContinue+;ReverseStep+;QPassSignals+;"
               "QCatchSyscalls+;ConditionalBreakpoints+;vContSupported+;"
               "qXfer:auxv:read+;qXfer:exec-file:read+;"
               "qXfer:libraries-svr4:read+;qXfer:siginfo:read+;qXfer:siginfo:write+",
               PACKET_LIMIT);
    scan_accept(packet, ":");
    while (scan_has_more(packet)) {
        struct scanner offer = scan_field(packet, ';');
        if (scan_accept(&offer, "xmlRegisters=")) {
            client->descriptions = true;
            put_format(&server->reply, ";qXfer:features:read+;qXfer:threads:read+");
            if (scan_accept(&offer, "i386,arm,mips"))
                server->client_kind = CLIENT_LLDB;
        }
        /* lldb sees one process, whichever the replay has turned to. It learns of an exec unasked.
         */
        if (server->client_kind == CLIENT_LLDB) {
            client->execs = true;
            continue;
        }
        for (size_t i = 0; i < ARRAY_LENGTH(features); i++)
            if (scan_accept(&offer, features[i].name) && !*features[i].is_understood) {
                *features[i].is_understood = true;
                put_format(&server->reply, ";%s", features[i].name);
            }
    }
    return 0;
}

/* gdb never asks for thread suffixes, and lldb has made itself known before it does. */
static int decline_suffixes(struct server *server, struct scanner *packet) {
    (void)packet;
    if (server->client_kind == CLIENT_GDB)
        server->client_kind = CLIENT_DELVE;
    return 0;
}

static int stop_acknowledging(struct server *server, struct scanner *packet) {
    server->connection.acknowledges = false;
    return agree(server, packet);
}

static int list_actions(struct server *server, struct scanner *packet) {
    (void)packet;
    put_format(&server->reply, "vCont;c;C;s;S;r");
    return 0;
}

static int deny_attaching(struct server *server, struct scanner *packet) {
    (void)packet;
    put_format(&server->reply, "0");
    return 0;
}

static int hang_up(struct server *server, struct scanner *packet) {
    TRY(packet_check(packet));
    server->connection.closed = true;
    return 0;
}

enum {
    MOVES = 1,        /* It needs the replay to be where the user left it. */
    SHOWS_ERRORS = 2, /* Every gdb can take the text of an error in reply. */
    LOOKS = 4,        /* It needs the selected process's tasks, whichever family that is in. */
};

/* The first whose name starts the packet is taken. */
static const struct packet_row {
    const char *name;
    packet_handler *handle;
    unsigned flags;
} packets[] = {
    {"m", state_read_memory, LOOKS},
    {"g", state_read_registers, LOOKS},
    {"p", state_read_register, LOOKS},
    {"G", state_write_registers, LOOKS | MOVES | SHOWS_ERRORS},
    {"P", state_write_register, LOOKS | MOVES | SHOWS_ERRORS},
    {"M", state_write_hex, LOOKS | MOVES},
    {"X", state_write_binary, LOOKS | MOVES},
    {"Z", points_insert, 0},
    {"z", points_remove, 0},
    {"vCont?", list_actions, 0},
    {"vCont;", resume_by_actions, MOVES},
    {"c", resume_continue, MOVES},
    {"C", resume_continue, MOVES},
    {"s", resume_step, MOVES},
    {"S", resume_step, MOVES},
    {"bc", resume_back_continue, MOVES},
    {"bs", resume_back_step, MOVES},
    {"vRun;", resume_restart, LOOKS | MOVES},
    {"QPassSignals:", resume_pass_signals, 0},
    {"QCatchSyscalls:", resume_catch_calls, 0},
    {"?", stops_repeat, MOVES},
    {"H", threads_select, 0},
    {"T", threads_check_alive, 0},
    {"qCRC:", NULL, 0},
    {"qC", threads_current, 0},
    {"qfThreadInfo", threads_list_first, 0},
    {"qsThreadInfo", threads_list_rest, 0},
    {"D", threads_detach, MOVES},
    {"vKill;", agree, 0}, /* gdb kills before each `run`, which needs the replay still. */
    {"k", hang_up, 0},
    {"qXfer:siginfo:write::", transfer_write_siginfo, 0},
    {"qXfer:", transfer_read, LOOKS},
    {"vFile:", host_io, LOOKS},
    {"qSymbol:", loader_take_symbol, 0},
    {"qGetTLSAddr:", loader_find_tls, LOOKS},
    {"qRRCmd:", commands_rr, LOOKS | MOVES | SHOWS_ERRORS},
    {"qRcmd,", commands_monitor, LOOKS | MOVES},
    {"qreprise.Go:", lldb_go, LOOKS | MOVES | SHOWS_ERRORS},
    {"qreprise.Guest", loader_find_guest, LOOKS},
    {"qreprise.Probe:", origin_probe, LOOKS | MOVES | SHOWS_ERRORS},
    {"qreprise.Origin:", origin_answer, LOOKS | MOVES | SHOWS_ERRORS},
    {"qreprise.Continue", points_trust_conditions, 0},
    {"qreprise.Next:", range_begin_next, 0},
    {"qreprise.Calls:", call_search_begin, LOOKS | MOVES | SHOWS_ERRORS},
    {"qreprise.Block:", call_search_begin_block, LOOKS | MOVES | SHOWS_ERRORS},
    {"qreprise.NextText", call_search_next, SHOWS_ERRORS},
    {"qreprise.EndText", write_search_finish, SHOWS_ERRORS},
    {"qreprise.Writes:", write_search_begin, LOOKS | MOVES | SHOWS_ERRORS},
    {"qreprise.NextWrite", write_search_next, SHOWS_ERRORS},
    {"qreprise.EndWrites", write_search_finish, SHOWS_ERRORS},
    {"qThreadExtraInfo,", threads_name, 0},
    {"qThreadStopInfo", lldb_describe_thread, 0},
    {"qHostInfo", lldb_describe_host, 0},
    {"qProcessInfoPID:", NULL, 0},
    {"qProcessInfo", lldb_describe_process, 0},
    {"qMemoryRegionInfo:", lldb_describe_region, LOOKS},
    {"qMemoryRegionInfo", agree, 0},
    {"_M", loans_make, LOOKS},
    {"_m", loans_return, 0},
    {"QSaveRegisterState", loans_begin_call, LOOKS | MOVES},
    {"QRestoreRegisterState:", loans_end_call, LOOKS},
    {"QThreadSuffixSupported", decline_suffixes, 0},
    {"qSupported", exchange_features, 0},
    {"QStartNoAckMode", stop_acknowledging, 0},
    {"qAttached", deny_attaching, 0},
    {"!", agree, 0},
};

static void reply_error(struct server *server, const struct packet_row *row, int code) {
    server->reply.count = 0;
    if (server->client.error_messages || (row->flags & SHOWS_ERRORS)) {
        AUTO_FREE char *message = text_escape(error_message());
        put_format(&server->reply, "E.");
        put_binary(&server->reply, message, strlen(message));
    } else {
        put_format(&server->reply, "E%02x", code & 0xff);
    }
}

/* A packet that has no row or no handler gets an empty reply. */
static void answer(struct server *server, struct scanner *packet) {
    ASSERT(!server->running && server->session == server->target->session);
    DEBUG_LOG("<- %.*s", (int)MIN(packet->end - packet->next, MOST_LOGGED), packet->next);
    const struct packet_row *row = packets;
    while (row < packets + ARRAY_LENGTH(packets) && !scan_accept(packet, row->name))
        row++;
    server->reply.count = 0;
    was_signalled = false;
    if (row < packets + ARRAY_LENGTH(packets) && row->handle) {
        int status = row->flags & MOVES ? write_search_end(server) : 0;
        if (status == 0 && (row->flags & LOOKS))
            status = session_attend(server->session);
        if (status == 0)
            status = row->handle(server, packet);
        if (status < 0)
            reply_error(server, row, -status);
    }
    DEBUG_LOG("-> %.*s", (int)MIN(server->reply.count, MOST_LOGGED),
              (char *)server->reply.items ?: "");
    connection_send(&server->connection, server->reply.items, server->reply.count);
}

void server_run(struct target *target, int fd) {
    AUTO_FREE struct server *server = alloc_zeroed(sizeof *server);
    server->target = target;
    server->session = target->session;
    server->xcr0 = target->header->xcr0 & cpu_xcr0(); /* The run has not used the rest. */
    server->connection = (struct connection){.fd = fd, .acknowledges = true};
    server->thread = target->stop.thread;
    vec_push(&server->attached, session_process(target->session));
    server->executable = target_executable_name(target);
    server->image_event = session_image_event(target->session);
    target->watcher =
        (struct target_watcher){server, poll_debugger, resume_catches, running_accepts};

    struct scanner packet;
    while (connection_receive(&server->connection, &packet))
        answer(server, &packet);

    write_search_end(server);
    calls_end(server);
    running_forget(server);
    target->watcher = (struct target_watcher){0};
    points_forget(server, 0);
    host_io_free(server);
    loans_free(server);
    sites_free(server->sites);
    connection_free(&server->connection);
    vec_free(&server->breakpoints);
    vec_free(&server->watches);
    vec_free(&server->attached);
    vec_free(&server->reply);
    free(server->executable);
    free(server->refusal);
}
