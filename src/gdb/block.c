/* Of all the blocks that have held an address, the debugger's `block` tells of the present one, and
 * of the one before: a pointer that has outlived that now points into this. */
#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "gdb/questions.h"
#include "replay/bounds.h"
#include "unwind/backtrace.h"

enum { FRAMES = 6 };

struct deed {
    struct place place;
    const char *function;
    uint64_t start, size;
    bool frees, is_past;
};

typedef VEC(struct deed) deed_list;

/* "PLACE  FUNCTION allocated N bytes at ADDRESS", or the same with "freed". */
static bool parse_deed(char *line, struct deed *deed) {
    char *gap = strstr(line, "  "), *freed = strstr(line, " freed ");
    char *verb = freed ?: strstr(line, " allocated ");
    if (!gap || !verb || verb < gap + 2)
        return false;
    *gap = *verb = 0;
    *deed = (struct deed){.function = gap + 2, .frees = freed};
    deed->size = strtoull(strchr(verb + 1, ' '), &line, 10);
    deed->start = strtoull(strrchr(line, ' ') ?: line, NULL, 16);
    return true;
}

static int read_deeds(struct server *server, char *lines, deed_list *deeds) {
    struct bound now = {0};
    int status = session_find_place(server->session, server->thread, &now.place);
    if (status == 0 && bound_needs_way(&now))
        status = bound_find_way(&now, server->session, &server->target->outline);
    struct deed deed;
    for (char *line; (line = strsep(&lines, "\n"));) {
        if (!parse_deed(line, &deed) || place_parse(line, &deed.place) < 0)
            continue;
        deed.is_past = bound_compare(&now, &deed.place) < 0;
        vec_push(deeds, deed);
    }
    bound_free(&now);
    return status;
}

static int tell_deed(struct server *server, const struct deed *deed, bool is_again,
                     struct backtrace_cache *modules, byte_buffer *text) {
    static const char *const verbs[2][2] = {{"will allocate", "allocated"}, {"will free", "freed"}};
    uint32_t id = deed->place.thread;
    const struct outline_thread *thread =
        outline_thread_at(&server->target->outline, id, deed->place.event);
    struct session_stop stop;
    if (thread)
        session_choose_process(server->session, thread->process->id);
    TRY(session_go_to_place(server->session, &deed->place, &stop));
    if (stop.reason == SESSION_INTERRUPTED || !session_task(server->session, id))
        return error_set(EINTR, "interrupted");
    AUTO_FREE char *place = place_text(&deed->place);
    AUTO_FREE char *name = target_thread_name(server->target, id);
    AUTO_FREE char *stack = questions_describe_stack(server, id, modules, false, FRAMES);
    put_format(text, "Thread %u \"%s\" %s it%s with %s\n  place %s\n%s", id, name,
               verbs[deed->frees][deed->is_past], is_again ? " again" : "", deed->function, place,
               stack);
    return 0;
}

/* From its `first` deed on. `latest` is the one of most interest. */
static int tell_block(struct server *server, const struct deed *first, const struct deed *end,
                      const struct deed **latest, byte_buffer *text) {
    struct backtrace_cache *modules = backtrace_cache_create();
    int status = 0;
    for (const struct deed *deed = first;
         status == 0 && deed < end && (deed == first || deed->frees); deed++) {
        status = tell_deed(server, deed, deed > first + !first->frees, modules, text);
        *latest = deed->is_past || deed == first ? deed : *latest;
    }
    backtrace_cache_free(modules);
    return status;
}

static int tell(struct server *server, uint64_t address, const deed_list *deeds,
                byte_buffer *text) {
    const struct deed *present = NULL, *earlier = NULL, *end = deeds->items + deeds->count, *latest;
    size_t count = 0;
    vec_each (deed, deeds) {
        if ((!deed->frees || deed == deeds->items) && (deed->is_past || !present)) {
            earlier = present;
            present = deed;
            count++;
        }
    }
    if (!present) {
        put_format(
            text,
            "%#lx is in no block that the recording has from malloc, new or Rust's allocator.\n",
            address);
        return 0;
    }
    bool is_freed = present + 1 < end && present[1].frees && present[1].is_past;
    if (present->frees)
        put_format(text, "%#lx is freed, but its allocation is not in the recording.\n", address);
    else
        put_format(text, "%#lx is %lu bytes into a block of %lu bytes at %#lx, which %s.\n",
                   address, address - present->start, present->size, present->start,
                   !present->is_past ? "is not allocated yet"
                   : is_freed        ? "has been freed"
                                     : "is in use");
    TRY(tell_block(server, present, end, &latest, text));
    if (!present->frees && (present + 1 == end || !present[1].frees))
        put_format(text, "It is never freed.\n");
    if (earlier) {
        put_format(text, "It has been in %zu earlier block%s. The last", count - 1,
                   count == 2 ? "" : "s");
        if (!earlier->frees)
            put_format(text, " had %lu bytes, and", earlier->size);
        put_format(text, " was at %#lx:\n", earlier->start);
        TRY(tell_block(server, earlier, end, &(const struct deed *){NULL}, text));
    }
    questions_add_next_step(server, &latest->place, latest->frees ? "the free" : "the allocation",
                            text);
    return 0;
}

int block_describe(struct server *server, uint64_t address, char *lines, byte_buffer *text) {
    struct bookmark *origin;
    deed_list deeds = {0};
    TRY(session_add_bookmark(server->session, &origin));
    session_set_quiet(server->session, true);
    int status = read_deeds(server, lines, &deeds) ?: tell(server, address, &deeds, text);
    vec_free(&deeds);
    AUTO_FREE struct error *cause = error_save();
    int returned = questions_return(server, origin);
    if (status < 0)
        error_restore(&cause);
    return status ?: returned;
}
