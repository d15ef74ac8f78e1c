#include "unwind/backtrace.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/text.h"
#include "unwind/site.h"
#include "unwind/symbols.h"
#include "unwind/walk.h"

enum {
    MAX_FRAMES = 4096,
    MAX_LINES = 64,
    MAX_INLINE_DEPTH = 32,
    MIN_FOLDED_REPEATS = 3, /* Of one return address, as in direct recursion. */
};

struct backtrace_cache {
    struct unwind_memory memory;
    struct modules modules;
    VEC(struct backtrace_mapping) mappings; /* Those that the modules point to. */
    size_t own_line;
};

struct listing {
    struct unwind_memory *memory;
    struct modules *modules;
    FILE *text;
    VEC(struct frame) frames;
    size_t number; /* Of the next frame, counting inlined ones. */
    size_t lines, own_line;
};

static void list_frame_line(struct listing *listing, tracee_address pc, const char *description) {
    AUTO_FREE char *escaped = text_escape(description); /* A name may hold a newline. */
    fprintf(listing->text, "  #%zu 0x%012" PRIx64 " in %s\n", listing->number++, pc, escaped);
    listing->lines++;
}

static char *describe(const struct module *module, tracee_address pc,
                      const struct source_place *place, bool is_inlined) {
    AUTO_FREE char *offset =
        alloc_printf("%s+0x%" PRIx64, basename(module->mapping->name), pc - module->bias);
    if (place->file)
        return alloc_printf("%s at %s:%d%s", place->function ? place->function : offset,
                            basename(place->file), place->line, is_inlined ? " (inlined)" : "");
    if (place->function)
        return alloc_printf("%s (%s)", place->function, offset);
    return alloc_printf("%s", offset);
}

static void list_frame(struct listing *listing, const struct frame *frame) {
    tracee_address pc = frame->registers[FRAME_PC];
    if (walk_is_signal_return(listing->memory, frame)) {
        list_frame_line(listing, pc, "the return from a signal handler");
        return;
    }
    const struct module *module = modules_find(listing->modules, frame_place(frame));
    if (!module) {
        char byte;
        bool is_mapped = unwind_memory_read(listing->memory, pc, &byte, 1);
        list_frame_line(listing, pc, is_mapped ? "anonymous memory" : "unmapped memory");
        return;
    }
    struct source_place places[MAX_INLINE_DEPTH];
    size_t count = symbols_locate(module, frame_place(frame), places, MAX_INLINE_DEPTH);
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *description = describe(module, pc, &places[i], i + 1 < count);
        list_frame_line(listing, pc, description);
        if (!listing->own_line && site_is_own(module, &places[i]))
            listing->own_line = listing->lines;
    }
}

/* How many of the frames that follow frame `index` are at the same place. */
static size_t count_repeats(const struct listing *listing, size_t index) {
    const struct frame *frames = listing->frames.items;
    size_t end = index + 1;
    while (end < listing->frames.count && frame_place(&frames[end]) == frame_place(&frames[index]))
        end++;
    return end - index - 1;
}

/* Returns whether all of them fitted. */
static bool list_frames(struct listing *listing) {
    for (size_t i = 0; i < listing->frames.count; i++) {
        if (listing->lines >= MAX_LINES)
            return false;
        size_t first_number = listing->number;
        list_frame(listing, &listing->frames.items[i]);
        size_t repeats = count_repeats(listing, i);
        if (repeats >= MIN_FOLDED_REPEATS) {
            fprintf(listing->text, "  ... the same call %zu more times\n", repeats);
            listing->lines++;
            listing->number += repeats * (listing->number - first_number);
            i += repeats;
        }
    }
    return true;
}

struct backtrace_cache *backtrace_cache_create(void) {
    struct backtrace_cache *cache = alloc_zeroed(sizeof *cache);
    cache->modules.memory = &cache->memory;
    return cache;
}

void backtrace_cache_free(struct backtrace_cache *cache) {
    modules_free(&cache->modules);
    vec_free(&cache->mappings);
    free(cache);
}

static void take_mappings(struct backtrace_cache *cache, const struct backtrace_thread *thread) {
    size_t count = thread->mapping_count, size = count * sizeof *thread->mappings;
    if (count == cache->mappings.count &&
        (count == 0 || memcmp(cache->mappings.items, thread->mappings, size) == 0))
        return;
    modules_free(&cache->modules);
    cache->mappings.count = 0;
    for (size_t i = 0; i < count; i++)
        vec_push(&cache->mappings, thread->mappings[i]);
}

char *backtrace_describe(const struct backtrace_thread *thread, struct backtrace_cache *cache,
                         bool is_past) {
    take_mappings(cache, thread);
    struct backtrace_thread subject = *thread;
    subject.mappings = cache->mappings.items;
    cache->memory = (struct unwind_memory){.thread = &subject};
    char *text;
    size_t size;
    struct listing listing = {.memory = &cache->memory,
                              .modules = &cache->modules,
                              .text = alloc_checked(open_memstream(&text, &size))};
    struct frame frame = walk_first_frame(thread->registers);
    enum walk_result end;
    do {
        vec_push(&listing.frames, frame);
        end = walk_step(listing.modules, &frame);
    } while (end == WALK_CALLER && listing.frames.count < MAX_FRAMES);
    listing.frames.items[0].is_in_call = is_past;

    if (!list_frames(&listing) || end == WALK_CALLER)
        fputs("  ... and more frames\n", listing.text);
    else if (end == WALK_LOST)
        fputs("  ... the stack cannot be followed further\n", listing.text);

    cache->own_line = listing.own_line;
    vec_free(&listing.frames);
    unwind_memory_free(&cache->memory);
    cache->memory.thread = NULL;
    return alloc_checked(fclose(listing.text) == 0 ? text : NULL);
}

size_t backtrace_own_line(const struct backtrace_cache *cache) {
    return cache->own_line;
}

void backtrace_visit(const struct backtrace_thread *thread, struct backtrace_cache *cache,
                     backtrace_visitor *visit, void *context) {
    take_mappings(cache, thread);
    struct backtrace_thread subject = *thread;
    subject.mappings = cache->mappings.items;
    cache->memory = (struct unwind_memory){.thread = &subject};
    struct frame frame = walk_first_frame(thread->registers);
    size_t shown = 0;
    do {
        struct source_place places[MAX_INLINE_DEPTH] = {0};
        const struct module *module = modules_find(&cache->modules, frame_place(&frame));
        size_t count =
            module ? symbols_locate(module, frame_place(&frame), places, MAX_INLINE_DEPTH) : 1;
        for (size_t i = 0; i < count; i++, shown++)
            visit(context, frame.registers[FRAME_PC], module ? module->mapping->name : NULL,
                  &places[i]);
    } while (shown < MAX_LINES && walk_step(&cache->modules, &frame) == WALK_CALLER);
    unwind_memory_free(&cache->memory);
    cache->memory.thread = NULL;
}

void backtrace_log(const struct backtrace_thread *thread) {
    struct backtrace_cache *cache = backtrace_cache_create();
    AUTO_FREE char *text = backtrace_describe(thread, cache, false);
    backtrace_cache_free(cache);
    log_message("%s", text);
}
