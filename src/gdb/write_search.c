/* The search behind gdb's command `writes`: one pass over the process's history, with a watchpoint.
 * Each request goes on to the next write, or for a moment, so that gdb can show a write with the
 * memory of its time, and can see to Ctrl-C. */
#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "gdb/server.h"
#include "replay/spread/scouts.h"
#include "unwind/crash.h"

enum { SLICE_NS = NS_PER_SECOND / 5, MOST_SHOWN_BYTES = 1 << 16 };

struct write_search {
    struct watchpoint watchpoint;
    struct bookmark *origin;
    struct backtrace_cache *modules;
};

static int watch(struct server *server, struct watchpoint watchpoint) {
    struct traps *traps = session_traps(server->session);
    traps_free(traps);
    return traps_add_watchpoint(traps, watchpoint);
}

int write_search_begin(struct server *server, struct scanner *packet) {
    struct watchpoint watchpoint = {.address = scan_number(packet)};
    scan_expect(packet, ",");
    watchpoint.length = scan_number(packet);
    TRY(packet_check(packet));
    TRY(calls_end(server));
    TRY(watch(server, watchpoint));
    struct bookmark *origin;
    TRY(session_add_bookmark(server->session, &origin));
    server->search = alloc_zeroed(sizeof *server->search);
    *server->search = (struct write_search){watchpoint, origin, backtrace_cache_create()};
    session_set_quiet(server->session, true);
    struct session_stop stop;
    server->must_finish = true;
    int status = session_go_to_start(server->session, &stop);
    server->must_finish = false;
    TRY(status);
    scouts_send(server->session);
    return reply_ok(server);
}

/* In a large value a write is hard to spot. Debug registers do not tell its exact bytes. */
static char *describe_part(struct watchpoint whole, struct range part) {
    return whole.length <= DEBUG_SLOTS * sizeof(uint64_t) || !part.end
               ? alloc_printf("%s", "")
               : alloc_printf("  bytes %lu to %lu\n", part.start - whole.address,
                              part.end - 1 - whole.address);
}

static void put_write(struct server *server, const struct session_stop *stop) {
    uint32_t thread = stop->thread;
    struct target *target = server->target;
    struct watchpoint watchpoint = server->search->watchpoint;
    struct task *task = session_task(server->session, thread);
    size_t size = watchpoint.length <= MOST_SHOWN_BYTES ? watchpoint.length : 0;
    AUTO_FREE uint8_t *value = alloc_zeroed(size + 1);
    AUTO_FREE char *name = target_thread_name(target, thread);
    AUTO_FREE char *backtrace =
        crash_describe_stack(task, target->files.reader, target->session_options.replay.path,
                             server->search->modules, true);
    put_format(&server->reply, "write;%lx;%x;", target_event(target), thread);
    put_hex(&server->reply, name, strlen(name));
    put_format(&server->reply, ";");
    put_hex(&server->reply, value, state_read(task, watchpoint.address, value, size));
    put_format(&server->reply, ";");
    AUTO_FREE char *part = describe_part(watchpoint, stop->touched);
    put_hex(&server->reply, part, strlen(part));
    put_hex(&server->reply, backtrace, strlen(backtrace));
}

/* Replies "write;EVENT;THREAD;NAME;VALUE;BACKTRACE", "busy;EVENT;EVENTS" or "end". */
int write_search_next(struct server *server, struct scanner *packet) {
    TRY(packet_check(packet));
    if (!server->search)
        return error_set(EINVAL, "no search has begun");
    server->must_finish = true;
    int is_over = scouts_leap(server->session);
    server->must_finish = false;
    TRY(is_over);
    struct session_stop stop = {.reason = SESSION_END};
    server->report_due_ns = clock_now_ns() + SLICE_NS;
    TRY(watch(server, server->search->watchpoint));
    if (!is_over)
        TRY(session_run(server->session, SESSION_FORWARDS, 0, &stop));
    if (stop.reason == SESSION_WATCHPOINT)
        put_write(server, &stop);
    else if (stop.reason == SESSION_INTERRUPTED)
        put_format(&server->reply, "busy;%lx;%lx", target_event(server->target),
                   server->target->outline.events);
    else
        put_format(&server->reply, "end");
    return 0;
}

int write_search_end(struct server *server) {
    AUTO_FREE struct write_search *search = server->search;
    if (!search)
        return 0;
    struct session_stop stop;
    scouts_recall(server->session);
    server->search = NULL;
    server->must_finish = true;
    int status = session_go_to_bookmark(server->session, search->origin, &stop);
    server->must_finish = false;
    session_remove_bookmark(server->session, search->origin);
    session_set_quiet(server->session, server->target->options->replay.quiet);
    backtrace_cache_free(search->modules);
    return status;
}

int write_search_finish(struct server *server, struct scanner *packet) {
    TRY(packet_check(packet));
    TRY(write_search_end(server));
    return reply_ok(server);
}
