/* The packets of the command `origin`.
 *
 *     qreprise.Origin:THREAD[,ADDRESS,SIZE]   with no address, the spot that was probed
 *     qreprise.Probe:1, qreprise.Probe:0      in between, writes only show where a value is
 *
 * A search backwards that is interrupted loses its stretch, so this one is not cut into requests.
 * It replies "busy;TEXT" from the middle of a move, and goes on if the next packet is
 * qreprise.MoreOrigin. Any other stops it. The last reply is "end;TEXT". */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "gdb/origin/origin.h"
#include "gdb/questions.h"
#include "tracee/space.h"

enum { REPLY_NS = NS_PER_SECOND / 5, MOST_BYTES = 1 << 24 };

/* ---- Probing ---- */

int origin_probe(struct server *server, struct scanner *packet) {
    bool begins = scan_number(packet);
    TRY(packet_check(packet));
    server->is_probing = begins;
    if (begins)
        server->probed = (struct spot){0};
    return reply_ok(server);
}

/* Of a value in several pieces, only the first counts. */
static void note_change(struct spot *probed, struct spot spot, const uint8_t *before,
                        const uint8_t *after) {
    for (uint64_t i = 0, at = spot.offset; i < spot.size; i++, at++) {
        if (before[i] == after[i])
            continue;
        if (probed->size == 0)
            *probed = (struct spot){spot.kind, spot.number, at, 1};
        if (probed->kind != spot.kind || probed->number != spot.number ||
            probed->offset - spot.offset >= spot.size)
            return;
        uint64_t end = MAX(probed->offset + probed->size, at + 1);
        probed->offset = MIN(probed->offset, at);
        probed->size = end - probed->offset;
    }
}

static int refuse(void) {
    return error_set(EPERM, "a recording cannot be changed");
}

int origin_probe_registers(struct server *server, const struct register_file *changed) {
    static const struct spot files[] = {/* Each with its number of registers. */
                                        {SPOT_GENERAL, GENERAL_REGISTERS, 0, 8},
                                        {SPOT_VECTOR, 32, 0, 64},
                                        {SPOT_X87, 8, 0, 10}};
    struct register_file present;
    struct task *task;
    TRY(threads_task(server, &task));
    TRY(register_file_fetch(&present, task));
    for (size_t i = 0; i < ARRAY_LENGTH(files); i++)
        for (struct spot spot = files[i]; spot.number-- > 0;) {
            uint8_t before[64], after[64];
            spot_read_register(&present, spot, before);
            spot_read_register(changed, spot, after);
            note_change(&server->probed, spot, before, after);
        }
    return refuse();
}

int origin_probe_memory(struct server *server, tracee_address address, const byte_buffer *bytes) {
    struct spot spot = {SPOT_MEMORY, 0, address, bytes->count};
    struct task *task;
    TRY(threads_task(server, &task));
    AUTO_FREE uint8_t *before = alloc_zeroed(spot.size);
    spot_read(task, spot, before);
    note_change(&server->probed, spot, before, (const uint8_t *)bytes->items);
    return refuse();
}

/* ---- Answering ---- */

static bool poll_debugger(void *context, uint64_t event) {
    struct origin *origin = context;
    struct connection *connection = &origin->server->connection;
    if (origin->is_interrupted || clock_now_ns() < origin->reply_due_ns)
        return origin->is_interrupted;
    AUTO_FREE char *text =
        alloc_printf("following it back: step %zu, at event %lu of %lu", origin->steps.count + 1,
                     event, origin->server->target->outline.events);
    byte_buffer reply = {0};
    struct scanner packet;
    put_format(&reply, "busy;");
    put_hex(&reply, text, strlen(text));
    connection_send(connection, reply.items, reply.count);
    vec_free(&reply);
    origin->is_interrupted =
        !connection_receive(connection, &packet) || !scan_accept(&packet, "qreprise.MoreOrigin");
    origin->reply_due_ns = clock_now_ns() + REPLY_NS;
    return origin->is_interrupted;
}

/* A failure on the way still leaves the steps up to it worth showing. */
static int follow_and_return(struct origin *origin) {
    struct target *target = origin->server->target;
    struct target_watcher watcher = target->watcher;
    struct bookmark *start;
    TRY(session_add_bookmark(origin->session, &start));
    session_set_quiet(origin->session, true);
    target->watcher =
        (struct target_watcher){origin, poll_debugger, origin_catches, origin_accepts};
    int status = origin_follow(origin);
    if (status < 0) {
        origin->ending.count = 0;
        ending_say(origin, "The chain is unfinished: %s.\n", error_message());
    }
    target->watcher = watcher;
    return questions_return(origin->server, start);
}

static void free_origin(struct origin *origin) {
    vec_each (step, &origin->steps)
        site_free(&step->site);
    vec_free(&origin->steps);
    vec_free(&origin->lookup);
    vec_free(&origin->ending);
    free(origin->next_question);
    free(origin->value);
}

static int check_spot(struct task *task, struct spot spot) {
    if (spot.size == 0)
        return error_hint(error_set(EINVAL, "that value is neither in memory nor in a register"),
                          "name a variable or a register, or say what an address holds");
    if (spot.size > MOST_BYTES)
        return error_hint(error_set(EINVAL, "that value has %lu bytes", spot.size),
                          "name a part of it");
    tracee_address end = spot.offset + spot.size;
    if (spot.kind == SPOT_MEMORY &&
        (end < spot.offset || space_extent(task->space, spot.offset, end, 0) != end))
        return error_set(EFAULT, "nothing is mapped at %#lx", spot.offset);
    return 0;
}

int origin_answer(struct server *server, struct scanner *packet) {
    struct target *target = server->target;
    uint32_t thread = scan_number(packet);
    struct spot spot = server->probed;
    if (scan_accept(packet, ",")) {
        spot = (struct spot){SPOT_MEMORY, .offset = scan_number(packet)};
        scan_expect(packet, ",");
        spot.size = scan_number(packet);
    }
    TRY(packet_check(packet));
    TRY(calls_end(server));
    struct task *task = session_task(server->session, thread);
    if (!task)
        return error_set(ESRCH, "thread %u does not exist at this point", thread);
    TRY(check_spot(task, spot));
    if (!server->sites)
        server->sites = sites_create(target->files.reader, target->session_options.replay.path);
    struct origin origin = {
        .server = server,
        .session = server->session,
        .sites = server->sites,
        .value = alloc_zeroed(spot.size),
        .spot = spot,
        .thread = thread,
        .asked = {.place.thread = thread,
                  .process = session_process(server->session),
                  .size = spot.size},
        .reply_due_ns = clock_now_ns() + REPLY_NS,
    };
    spot_read(task, spot, origin.value);
    int status = follow_and_return(&origin);
    byte_buffer text = {0};
    listing_write(&origin, &text);
    put_format(&server->reply, "end;");
    put_hex(&server->reply, text.items, text.count);
    vec_free(&text);
    free_origin(&origin);
    return status;
}
