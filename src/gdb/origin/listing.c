/* The steps of a chain, and its text. */
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "gdb/origin/origin.h"
#include "gdb/questions.h"

enum { MOST_SHOWINGS = 2, MOST_LINES = 40, LONGEST_SOURCE = 100 };

/* Code that the compiler has given no line goes with its neighbours, as does a library that none of
 * the user's code has called. */
static bool is_same_line(const struct origin_step *a, const struct origin_step *b) {
    if (a->place.thread != b->place.thread)
        return false;
    if (a->site.is_library && b->site.is_library)
        return true;
    if (!a->site.line || !b->site.line)
        return strcmp(a->site.function, b->site.function) == 0;
    return a->site.line == b->site.line && strcmp(a->site.path, b->site.path) == 0;
}

/* A step has the place of its earliest hop, where the value comes into the line. */
void listing_add(struct origin *origin) {
    struct origin_step step = {origin->place,
                               sites_locate(origin->sites, origin_task(origin)),
                               session_process(origin->session),
                               origin->first_byte,
                               origin->spot.size,
                               origin->spot};
    struct origin_step *last =
        origin->steps.count ? &origin->steps.items[origin->steps.count - 1] : NULL;
    if (!last || !is_same_line(last, &step)) {
        vec_push(&origin->steps, step);
        return;
    }
    if (!step.site.line) {
        struct site lineless = step.site;
        step.site = last->site;
        last->site = lineless;
    }
    if (!step.site.callee) {
        step.site.callee = last->site.callee;
        last->site.callee = NULL;
    }
    step.destination = last->destination;
    site_free(&last->site);
    *last = step;
}

void listing_drop_last(struct origin *origin) {
    site_free(&origin->steps.items[--origin->steps.count].site);
}

void listing_drop_round_trip(struct origin *origin) {
    const struct origin_step *last = &origin->steps.items[origin->steps.count - 1];
    struct spot from = origin->spot, to = last->destination;
    if (last->site.callee && from.kind != SPOT_MEMORY && from.kind == to.kind &&
        from.number == to.number)
        listing_drop_last(origin);
}

/* A trace can name any path, and only an ordinary file is sure to end. */
static FILE *open_source(const char *path, uint64_t latest_ns) {
    struct stat status;
    bool is_good = stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
                   (uint64_t)status.st_mtim.tv_sec <= latest_ns / NS_PER_SECOND;
    return is_good ? fopen(path, "re") : NULL;
}

/* A file that is newer than the recording may have other lines. */
static void put_source(const struct origin *origin, const struct site *site, byte_buffer *text) {
    const struct target *target = origin->server->target;
    AUTO_FREE char *packed =
        alloc_printf("%s/sources/%s", target->session_options.replay.path, site->path);
    uint64_t end_ns = target->header->start_ns + target_wall_ns(target, target->outline.events);
    FILE *file = open_source(packed, UINT64_MAX) ?: open_source(site->path, end_ns);
    if (!file)
        return;
    AUTO_FREE char *line = NULL;
    size_t room = 0;
    int number = 0;
    while (number < site->line && getline(&line, &room, file) >= 0)
        number++;
    fclose(file);
    if (!line || number < site->line)
        return;
    const char *start = line + strspn(line, " \t");
    size_t length = strcspn(start, "\r\n");
    AUTO_FREE char *shown = text_escape_bytes(start, MIN(length, LONGEST_SOURCE));
    put_format(text, ":  %s%s", shown, length > LONGEST_SOURCE ? "..." : "");
}

/* Without the arguments of a template. "operator<<" has none. */
static void put_function(byte_buffer *text, const char *before, const char *name, size_t length) {
    size_t plain = 0;
    while (plain < length && (plain == 0 || name[plain] != '<' || strchr("< =", name[plain + 1])))
        plain++;
    AUTO_FREE char *shown = text_escape_bytes(name, plain - (plain && name[plain - 1] == ' '));
    put_format(text, "%s%s", before, shown);
}

/* glibc has its own names for what users call: __libc_realloc, __strcpy_avx2. */
static void put_callee(byte_buffer *text, const char *name) {
    static const char *const prefixes[] = {"__GI_", "__libc_", "_IO_", "__"};
    static const char *const variants[] = {"_sse", "_ssse", "_avx", "_evex", "_erms"};
    const char *start = name;
    for (size_t i = 0; i < ARRAY_LENGTH(prefixes); i++)
        if (strncmp(start, prefixes[i], strlen(prefixes[i])) == 0)
            start += strlen(prefixes[i]);
    const char *end = start + strlen(start);
    for (size_t i = 0; start != name && i < ARRAY_LENGTH(variants); i++)
        end = MIN(end, strstr(start, variants[i]) ?: end);
    put_function(text, ", in ", start, end - start);
}

/* It says what differs from the step that was shown before it. */
static void put_step(const struct origin *origin, const struct origin_step *step,
                     const struct origin_step *before, int width, byte_buffer *text) {
    AUTO_FREE char *place = place_text(&step->place);
    put_format(text, "  %-*s", width, place);
    put_function(text, "  ", step->site.function, strlen(step->site.function));
    if (step->site.line) {
        AUTO_FREE char *file = text_escape(basename(step->site.path));
        put_format(text, " at %s:%d", file, step->site.line);
    }
    if (step->site.callee)
        put_callee(text, step->site.callee);
    if (step->process != before->process)
        put_format(text, ", process %u", step->process);
    else if (step->place.thread != before->place.thread)
        put_format(text, ", thread %u", step->place.thread);
    if (step->size != before->size && step->size == 1)
        put_format(text, ", byte %lu of it", step->first_byte);
    else if (step->size != before->size)
        put_format(text, ", bytes %lu to %lu of it", step->first_byte,
                   step->first_byte + step->size - 1);
    if (step->site.line)
        put_source(origin, &step->site, text);
    put_format(text, "\n");
}

/* A loop's lines are shown for its first passes only. */
static bool is_repeat(const struct origin *origin, const struct origin_step *step) {
    unsigned showings = 0;
    for (const struct origin_step *each = origin->steps.items; each < step; each++)
        showings += is_same_line(each, step);
    return showings >= MOST_SHOWINGS;
}

static void put_steps(const struct origin *origin, byte_buffer *text) {
    const struct origin_step *before = &origin->asked;
    size_t width = 0, lines = 0, repeats = 0;
    vec_each (step, &origin->steps) {
        AUTO_FREE char *place = place_text(&step->place);
        width = MAX(width, strlen(place));
    }
    vec_each (step, &origin->steps) {
        bool is_last = step == &origin->steps.items[origin->steps.count - 1];
        if (!is_last && (lines >= MOST_LINES || is_repeat(origin, step))) {
            repeats++;
            continue;
        }
        if (repeats)
            put_format(text, "  ... %zu more%s\n", repeats,
                       lines < MOST_LINES ? " on those lines" : "");
        put_step(origin, step, before, (int)width, text);
        before = step;
        lines += 1 + (repeats > 0);
        repeats = 0;
    }
}

void listing_write(const struct origin *origin, byte_buffer *text) {
    put_steps(origin, text);
    put_raw(text, origin->ending.items, origin->ending.count);
    if (origin->steps.count == 0)
        return;
    questions_add_next_step(origin->server, &origin->steps.items[origin->steps.count - 1].place,
                            "the last", text);
    if (origin->next_question && origin->server->client_kind == CLIENT_GDB)
        put_format(text, "To go on from there: origin %s\n", origin->next_question);
}
