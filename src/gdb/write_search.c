/* The search behind gdb's command `writes`: one pass over the process's history, with a watchpoint.
 * Each request goes on to the next write, or for a moment, so that gdb can show a write with the
 * memory of its time, and can see to Ctrl-C. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "gdb/questions.h"
#include "replay/bounds.h"
#include "replay/spread/scouts.h"
#include "unwind/backtrace.h"

enum { SLICE_NS = NS_PER_SECOND / 5, MOST_SHOWN_BYTES = 1 << 16, MOST_SHOWN_ELEMENTS = 64 };

/* The first two are only for the last few writes. */
enum phase { GOING_TO_END, COUNTING_BACKWARDS, GOING_TO_START, LISTING };

struct write_search {
    struct watchpoint watchpoint;
    uint64_t element_bytes, frames;
    struct bound from, to; /* All zeros for none. */
    struct range history;
    enum phase phase;
    uint64_t uncounted, unlisted; /* Writes. */
    uint64_t slice_ns;
    struct place latest; /* That has been listed. */
    struct bookmark *origin;
    struct backtrace_cache *modules;
};

static int watch(struct server *server, struct watchpoint watchpoint) {
    struct traps *traps = session_traps(server->session);
    traps_free(traps);
    return traps_add_watchpoint(traps, watchpoint);
}

static int read_bound(struct server *server, const char *text, struct bound *bound) {
    if (!*text)
        return 0;
    TRY(questions_read_place(server, text, &bound->place));
    if (!bound_needs_way(bound))
        return 0;
    TRY(bound_find_way(bound, server->session, &server->target->outline));
    TRY(bound_pass_idle_code(bound, server->session));
    return session_go_to_bookmark(server->session, server->search->origin,
                                  &(struct session_stop){0});
}

/* ADDRESS,LENGTH,ELEMENT,LAST,FRAMES;FROM;TO. The counts may be 0 for all, and the places empty. */
int write_search_begin(struct server *server, struct scanner *packet) {
    struct write_search search = {.watchpoint.address = scan_number(packet), .slice_ns = SLICE_NS};
    uint64_t *numbers[] = {&search.watchpoint.length, &search.element_bytes, &search.uncounted,
                           &search.frames};
    for (size_t i = 0; i < ARRAY_LENGTH(numbers) && scan_accept(packet, ","); i++)
        *numbers[i] = scan_number(packet);
    scan_accept(packet, ";");
    AUTO_FREE char *from = scan_hex_text(packet);
    scan_accept(packet, ";");
    AUTO_FREE char *to = scan_hex_text(packet);
    TRY(packet_check(packet));
    TRY(calls_end(server));
    TRY(watch(server, search.watchpoint));
    TRY(session_add_bookmark(server->session, &search.origin));
    search.history = questions_history(server);
    search.phase = search.uncounted ? GOING_TO_END : GOING_TO_START;
    search.unlisted = search.uncounted ?: UINT64_MAX;
    search.element_bytes = MAX(MIN(search.element_bytes, MOST_SHOWN_BYTES), 1);
    search.modules = backtrace_cache_create();
    server->search = alloc_copy(&search, sizeof search);
    session_set_quiet(server->session, true);
    traps_free(session_traps(server->session));
    server->must_finish = true;
    int status = read_bound(server, from, &server->search->from)
                     ?: read_bound(server, to, &server->search->to);
    server->must_finish = false;
    if (status < 0) {
        AUTO_KEEP_ERROR;
        write_search_end(server);
        return status;
    }
    return reply_ok(server);
}

/* In a large value a write is hard to spot. Debug registers do not tell its exact bytes. */
static char *describe_part(struct watchpoint whole, struct range part) {
    return whole.length <= DEBUG_SLOTS * sizeof(uint64_t) || !part.end
               ? alloc_printf("%s", "")
               : alloc_printf("  bytes %lu to %lu\n", part.start - whole.address,
                              part.end - 1 - whole.address);
}

/* As offsets. Of a huge value, only the elements that were written. */
static struct range choose_shown(const struct write_search *search, struct range touched) {
    uint64_t unit = search->element_bytes, length = search->watchpoint.length;
    if (length <= MOST_SHOWN_BYTES || !touched.end)
        return (struct range){0, length <= MOST_SHOWN_BYTES ? length : 0};
    uint64_t first = (touched.start - search->watchpoint.address) / unit;
    uint64_t count = (touched.end - 1 - search->watchpoint.address) / unit + 1 - first;
    count = MIN(MIN(count, MOST_SHOWN_ELEMENTS), MOST_SHOWN_BYTES / unit);
    return (struct range){first * unit, (first + count) * unit};
}

/* The thread of another process whose move has changed shared memory, or 0. */
static uint32_t find_stranger(struct server *server, const struct session_stop *stop) {
    const struct tracefmt_event *next;
    uint64_t number = session_event(server->session);
    if (stop->touched.end || session_read_event(server->session, number, &next) < 0)
        return 0;
    const struct outline_thread *thread =
        outline_thread_at(&server->target->outline, next->task, number - 1);
    return thread && thread->process->id != session_process(server->session) ? next->task : 0;
}

static void put_write(struct server *server, const struct session_stop *stop) {
    const struct write_search *search = server->search;
    uint32_t thread = stop->thread;
    struct task *task = session_task(server->session, thread);
    struct range shown = choose_shown(search, stop->touched);
    AUTO_FREE uint8_t *value = alloc_zeroed(shown.end - shown.start + 1);
    uint32_t stranger = find_stranger(server, stop);
    AUTO_FREE char *name = target_thread_name(server->target, stranger ?: thread);
    AUTO_FREE char *stack =
        stranger ? alloc_printf("  in another process; 'origin' finds its line\n")
                 : questions_describe_stack(server, thread, search->modules, true, search->frames);
    AUTO_FREE char *part = describe_part(search->watchpoint, stop->touched);
    AUTO_FREE char *place = place_text(&search->latest);
    AUTO_FREE char *details = alloc_printf("%s  place %s\n%s", part, place, stack);
    put_format(&server->reply, "write;%lx;%x;", target_event(server->target), stranger ?: thread);
    put_hex(&server->reply, name, strlen(name));
    put_format(&server->reply, ";");
    if (shown.start)
        put_format(&server->reply, "%lx:", shown.start);
    put_hex(
        &server->reply, value,
        state_read(task, search->watchpoint.address + shown.start, value, shown.end - shown.start));
    put_format(&server->reply, ";");
    put_hex(&server->reply, details, strlen(details));
}

/* Or to the nearest end of the history. */
static int go_to_bound(struct server *server, struct place place, struct session_stop *stop) {
    struct session *session = server->session;
    struct range history = server->search->history;
    const struct outline_process *process = target_process(server->target);
    if (place.event < history.start)
        return session_go_to_start(session, stop);
    if (place.event < history.end)
        return session_go_to_place(session, &place, stop);
    return history.end == process->last_event
               ? session_go_to_end(session, process, stop)
               : session_go_to_event(session, history.end, true, stop);
}

/* The listing starts from a tick, since a write's place counts those since the last. */
static int start_here(struct server *server) {
    struct write_search *search = server->search;
    struct bound here = {0};
    search->phase = GOING_TO_START;
    TRY(session_find_place(server->session, server->thread, &here.place));
    if (bound_compare(&search->from, &here.place) <= 0)
        return 0;
    bound_free(&search->from);
    search->from = here;
    uint32_t process = session_process(server->session);
    server->must_finish = true;
    int status = bound_needs_way(&here)
                     ? bound_find_way(&search->from, server->session, &server->target->outline)
                     : 0;
    server->must_finish = false;
    session_choose_process(server->session, process);
    return status;
}

static int approach(struct server *server) {
    struct write_search *search = server->search;
    const struct place *from = &search->from.place, *to = &search->to.place;
    struct session_stop stop;
    if (search->phase == GOING_TO_END)
        TRY(go_to_bound(server, to->event ? *to : (struct place){.event = UINT64_MAX}, &stop));
    else if (search->phase == COUNTING_BACKWARDS)
        TRY(session_run(server->session, SESSION_BACKWARDS, 0, &stop));
    else
        TRY(go_to_bound(server,
                        (struct place){PLACE_EXACT, from->event, .ticks = from->ticks,
                                       .arrived = from->arrived},
                        &stop));
    if (stop.reason == SESSION_INTERRUPTED) {
        search->slice_ns *= 2; /* It may have to do the same again. */
    } else if (search->phase != COUNTING_BACKWARDS) {
        if (++search->phase == LISTING)
            scouts_send(server->session);
    } else if (stop.reason == SESSION_START || session_event(server->session) <= from->event) {
        search->phase = GOING_TO_START;
    } else if (stop.reason == SESSION_WATCHPOINT && --search->uncounted == 0) {
        traps_free(session_traps(server->session));
        return start_here(server);
    }
    return 0;
}

/* Returns 1 when there is no more. A write has the place just after it. */
static int list(struct server *server) {
    struct write_search *search = server->search;
    const struct bound *to = search->to.place.event ? &search->to : NULL;
    if (search->unlisted == 0 || (to && session_event(server->session) > to->place.event + 1))
        return 1;
    server->must_finish = true;
    int is_over = scouts_leap(server->session);
    server->must_finish = false;
    if (is_over)
        return is_over;
    struct session_stop stop;
    server->report_due_ns = clock_now_ns() + SLICE_NS;
    TRY(session_run(server->session, SESSION_FORWARDS, 0, &stop));
    if (stop.reason != SESSION_WATCHPOINT)
        return stop.reason != SESSION_INTERRUPTED;
    struct place place = session_name_place(server->session, stop.thread);
    if (to && bound_compare(to, &place) > 0)
        return 1;
    if (bound_compare(&search->from, &place) <= 0)
        return 0;
    search->latest = place;
    search->unlisted--;
    put_write(server, &stop);
    return 0;
}

/* Replies "write;EVENT;THREAD;NAME;[OFFSET:]VALUE;DETAILS", "busy;EVENT;EVENTS" or "end;ADVICE". */
int write_search_next(struct server *server, struct scanner *packet) {
    struct write_search *search = server->search;
    TRY(packet_check(packet));
    if (!search)
        return error_set(EINVAL, "no search has begun");
    server->report_due_ns = clock_now_ns() + search->slice_ns;
    TRY(watch(server, search->watchpoint));
    int is_over = search->phase == LISTING ? list(server) : approach(server);
    TRY(is_over);
    if (is_over) {
        byte_buffer advice = {0};
        if (search->latest.event)
            questions_add_next_step(server, &search->latest, "the last", &advice);
        put_format(&server->reply, "end;");
        put_hex(&server->reply, advice.items, advice.count);
        vec_free(&advice);
    } else if (server->reply.count == 0) {
        put_format(&server->reply, "busy;%lx;%lx", target_event(server->target),
                   server->target->outline.events);
    }
    return 0;
}

int write_search_end(struct server *server) {
    call_search_end(server);
    AUTO_FREE struct write_search *search = server->search;
    if (!search)
        return 0;
    scouts_recall(server->session);
    server->search = NULL;
    bound_free(&search->from);
    bound_free(&search->to);
    backtrace_cache_free(search->modules);
    return questions_return(server, search->origin);
}

int write_search_finish(struct server *server, struct scanner *packet) {
    TRY(packet_check(packet));
    TRY(write_search_end(server));
    return reply_ok(server);
}
