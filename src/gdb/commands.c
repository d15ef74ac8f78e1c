/* rr's commands. They come as rr's packet qRRCmd, or through gdb's `monitor`. The replies are
 * worded as rr's are, since front ends parse them. */
#include <errno.h>
#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "gdb/server.h"

struct request {
    struct server *server;
    uint32_t thread;
    const char *argument; /* Empty if there is none. */
    byte_buffer *answer;
    bool is_typed; /* The argument is the user's own, and not one that a script has made up. */
};

bool commands_parse_number(const char *text, uint64_t *number) {
    char *end;
    text += strspn(text, " \t");
    errno = 0;
    *number = strtoull(text, &end, 10);
    return *text >= '0' && *text <= '9' && errno == 0 && !end[strspn(end, " \t")];
}

static int when(const struct request *request) {
    struct place place;
    put_format(request->answer, "Completed event: %lu\n", target_event(request->server->target));
    if (!request->is_typed)
        return 0;
    TRY(session_find_place(request->server->session, request->thread, &place));
    AUTO_FREE char *text = place_text(&place);
    put_format(request->answer, "Place: %s\n", text);
    return 0;
}

static int when_ticks(const struct request *request) {
    struct server *server = request->server;
    const struct task *task = session_task(server->session, request->thread);
    if (server->target->header->tick_kind == TRACEFMT_TICKS_NONE)
        return error_set(ENODATA, "the recording counted no ticks");
    if (!task)
        return error_set(ESRCH, "thread %u does not exist at this point", request->thread);
    put_format(request->answer, "Current tick: %lu\n", task->ticks);
    return 0;
}

static int when_tid(const struct request *request) {
    put_format(request->answer, "Current tid: %u\n", request->thread);
    return 0;
}

static int elapsed_time(const struct request *request) {
    const struct target *target = request->server->target;
    put_format(request->answer, "Elapsed Time (s): %.6f\n",
               (double)target_wall_ns(target, target_event(target)) / NS_PER_SECOND);
    return 0;
}

static int add_bookmark(const struct request *request) {
    struct target *target = request->server->target;
    int number = target_add_bookmark(target, request->thread, request->argument,
                                     request->is_typed && *request->argument);
    TRY(number);
    put_format(request->answer, "Checkpoint %d at %s\n", number,
               target->bookmarks.items[target->bookmarks.count - 1].label.text);
    return 0;
}

/* Returns the number of the one that the argument names. */
static int name_bookmark(const struct request *request) {
    uint64_t number;
    return commands_parse_number(request->argument, &number) && number <= INT_MAX
               ? (int)number
               : target_find_label(request->server->target, request->argument);
}

static int find_bookmark(const struct request *request) {
    int number = name_bookmark(request);
    TRY(number);
    put_format(request->answer, "%d\n", number);
    return 0;
}

static int delete_bookmark(const struct request *request) {
    int number = name_bookmark(request);
    TRY(error_prepend(number, "'delete checkpoint' takes the number or label of one"));
    TRY(target_remove_bookmark(request->server->target, number));
    put_format(request->answer, "Deleted checkpoint %d.\n", number);
    return 0;
}

static int list_bookmarks(const struct request *request) {
    struct target *target = request->server->target;
    target_adopt_bookmarks(target);
    put_format(request->answer, "%s\n",
               target->bookmarks.count ? "ID\tWhen\tWhere" : "No checkpoints.");
    vec_each (listed, &target->bookmarks)
        put_format(request->answer, "%u\t%lu\t%s\n", listed->number, listed->label.place.event,
                   listed->label.text);
    return 0;
}

static int take_inlined(const struct request *request) {
    put_format(request->answer, "%lu\n", request->server->target->inlined);
    request->server->target->inlined = 0;
    return 0;
}

static int do_nothing(const struct request *request) {
    (void)request;
    return 0;
}

/* A name comes before any that it starts with. */
static const struct command_row {
    const char *name;
    int (*run)(const struct request *request);
} rows[] = {
    {"when-ticks", when_ticks},
    {"when-tid", when_tid},
    {"when", when},
    {"elapsed-time", elapsed_time},
    {"checkpoint", add_bookmark},
    {"delete checkpoint", delete_bookmark},
    {"info checkpoints", list_bookmarks},
    {"reprise-find-checkpoint", find_bookmark},
    {"reprise-inlined", take_inlined},
    {"reprise-end-command", do_nothing}, /* All of these end what went before. */
    {"rr-history-push", do_nothing},     /* rr's script sends it at every stop. */
};

/* Takes the name from the start of `text`. */
static const struct command_row *find_command(struct scanner *text) {
    for (const struct command_row *row = rows; row < rows + ARRAY_LENGTH(rows); row++) {
        struct scanner rest = *text;
        if (scan_accept(&rest, row->name) && (scan_finished(&rest) || scan_accept(&rest, " "))) {
            *text = rest;
            return row;
        }
    }
    return NULL;
}

/* A command that fails has been understood, so its message is its answer. */
static int run_command(struct server *server, const struct command_row *row, uint32_t thread,
                       const char *argument, bool is_typed) {
    byte_buffer answer = {0};
    server->trusts_conditions = false;
    range_end_next(server);
    if (server->deferred.place) /* The user has seen a place beyond it. */
        running_drop_deferred(server);
    /* A copy's ticks and place are not the recording's. */
    int status = row ? calls_end(server)
                     : error_set(EINVAL, "no such command; there are when, when-ticks, when-tid, "
                                         "elapsed-time, checkpoint, info checkpoints and delete "
                                         "checkpoint");
    if (row && status == 0)
        status = row->run(&(struct request){server, thread, argument, &answer, is_typed});
    if (status < 0)
        put_format(&answer, "reprise: %s\n", error_message());
    if (answer.count == 0)
        put_format(&answer, "\n");
    put_hex(&server->reply, answer.items, answer.count);
    vec_free(&answer);
    return 0;
}

static struct scanner scanner_of(const char *text) {
    return (struct scanner){.next = text, .end = text + strlen(text)};
}

int commands_monitor(struct server *server, struct scanner *packet) {
    AUTO_FREE char *line = scan_hex_text(packet);
    TRY(packet_check(packet));
    struct scanner text = scanner_of(line);
    const struct command_row *row = find_command(&text);
    return run_command(server, row, server->thread, text.next, true);
}

/* Recent versions of rr send NAME:THREAD[:ARGUMENT], with the thread in decimal or -1. Earlier ones
 * send NAME[:ARGUMENT] with the name in hexadecimal, as the argument is in both. Our script adds
 * ":typed" for what the user has typed. Front ends get no more than rr's answers. */
int commands_rr(struct server *server, struct scanner *packet) {
    struct scanner name = scan_field(packet, ':'), encoded = name;
    AUTO_FREE char *decoded = scan_hex_text(&encoded);
    uint64_t thread = server->thread, number;
    if (scan_finished(&encoded)) {
        name = scanner_of(decoded);
    } else {
        struct scanner field = scan_field(packet, ':');
        AUTO_FREE char *digits = alloc_checked(strndup(field.next, field.end - field.next));
        if (commands_parse_number(digits, &number) && number <= UINT32_MAX &&
            session_task(server->session, number))
            thread = number;
    }
    struct scanner field = scan_field(packet, ':');
    AUTO_FREE char *argument = scan_hex_text(&field);
    TRY(packet_check(&field));
    return run_command(server, find_command(&name), thread, argument, scan_accept(packet, "typed"));
}
