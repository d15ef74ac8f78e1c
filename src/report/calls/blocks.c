/* The history of one address on the heap. Allocators call each other, as `new` calls malloc, and
 * the outermost call is the one that the program made. */
#include <fnmatch.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "report/calls/calls.h"
#include "report/calls/listing.h"

enum { NONE = -1 };

/* With the numbers of the arguments that have each thing. */
static const struct allocator {
    const char *symbols;
    int8_t freed, size, count;
    bool answers_in_memory;
} allocators[] = {
    {"@(malloc|valloc|pvalloc|?(_R*)__rust_alloc?(_zeroed))", NONE, 0, NONE, false},
    {"_Zn[wa]m?(St11align_val_t)?(RKSt9nothrow_t)", NONE, 0, NONE, false},
    {"calloc", NONE, 1, 0, false},
    {"@(memalign|aligned_alloc)", NONE, 1, NONE, false},
    {"posix_memalign", NONE, 2, NONE, true},
    {"realloc", 0, 1, NONE, false},
    {"reallocarray", 0, 2, 1, false},
    {"?(_R*)__rust_realloc", 0, 3, NONE, false},
    {"@(free?(_sized|_aligned_sized)|?(_R*)__rust_dealloc)", 0, NONE, NONE, false},
    {"_Zd[la]Pv?(m)?(St11align_val_t)?(RKSt9nothrow_t)", 0, NONE, NONE, false},
    {"@(__call_tls_dtors|__nptl_deallocate_tsd)", NONE, NONE, NONE, false}, /* A thread ends. */
};

/* The call that a thread is in. One that an exception has left has no end for a while. */
struct outer {
    uint64_t id, stack;
};

struct history {
    uint64_t address;
    bool as_json;
    struct calls_summary *summary;
    struct listing listing;
    struct map outermost; /* By thread. */
    struct range
        block; /* The latest. Until an allocation is seen, one that starts at the address. */
    bool has_size;
    uint32_t freer;    /* The thread that has freed it, or 0. */
    struct map ending; /* Threads, other than the first of a process. */
    text_buffer draft;
};

int calls_classify_allocator(const char *symbol) {
    if (!strstr(symbol, "alloc") && !strstr(symbol, "align") && !strstr(symbol, "free") &&
        !strstr(symbol, "_dtors") && strncmp(symbol, "_Zn", 3) != 0 &&
        strncmp(symbol, "_Zd", 3) != 0)
        return 0; /* Much sooner. */
    for (size_t i = 0; i < ARRAY_LENGTH(allocators); i++)
        if (fnmatch(allocators[i].symbols, symbol, FNM_EXTMATCH) == 0)
            return (int)i + 1;
    return 0;
}

static int report(struct history *history, const struct call *call, const char *deed) {
    text_buffer *out = &history->draft;
    uint64_t start = history->block.start, size = history->block.end - start;
    AUTO_FREE char *bytes = history->has_size ? alloc_printf("%lu", size)
                                              : alloc_printf(history->as_json ? "null" : "?");
    AUTO_FREE char *rest =
        history->as_json
            ? alloc_printf(",\"kind\":\"%s\",\"start\":\"%#lx\",\"size\":%s}", deed, start, bytes)
            : alloc_printf(" %s %s bytes at %#lx\n", deed, bytes, start);
    out->count = 0;
    calls_add_heading(out, call, history->as_json);
    text_add(out, rest);
    history->summary->count++;
    history->summary->example = call->place;
    return listing_begin(&history->listing, 0, out->items, out->count, true);
}

static bool frees_block(const struct history *history, const struct call *call) {
    const struct allocator *allocator = &allocators[call->callee->role - 1];
    return allocator->freed != NONE && history->block.start &&
           call->words[allocator->freed] == history->block.start;
}

/* As a thread ends, glibc passes what it has cached for that thread to `free` once more. */
static bool empties_cache(const struct history *history, const struct call *call) {
    return call->place.thread == history->freer && map_get(&history->ending, history->freer) &&
           binary_code_at(call->callee->binary, call->return_address - call->bias, &(size_t){0});
}

static int report_free(struct history *history, const struct call *call) {
    if (empties_cache(history, call))
        return 0;
    history->freer = call->place.thread;
    return report(history, call, "freed");
}

/* A free is reported at once, since the second of one block may well not return. */
static int begin(void *context, const struct call *call, const struct tap_note *note,
                 bool may_end) {
    struct history *history = context;
    const struct allocator *allocator = &allocators[call->callee->role - 1];
    if (allocator->freed == NONE && allocator->size == NONE) {
        if (call->place.thread != call->process->id)
            map_put(&history->ending, call->place.thread, true);
        return 0;
    }
    const struct outer *outer = map_get_pointer(&history->outermost, call->place.thread);
    if (!may_end || (outer && note->general[RSP] <= outer->stack))
        return 0;
    free((void *)outer);
    map_put_pointer(&history->outermost, call->place.thread,
                    alloc_copy(&(struct outer){call->id, note->general[RSP]}, sizeof *outer));
    return allocator->size == NONE && frees_block(history, call) ? report_free(history, call) : 0;
}

static uint64_t find_start(const struct allocator *allocator, const struct call_end *end) {
    enum { SECOND_COPY = sizeof(struct tap_note) + 2 * sizeof(uint64_t) };
    uint64_t start = end->note->general[RAX];
    if (!allocator->answers_in_memory)
        return start;
    if ((uint32_t)start != 0 || end->size <= SECOND_COPY)
        return 0;
    memcpy(&start, (const char *)end->note + SECOND_COPY + sizeof(struct tap_copy), sizeof start);
    return start;
}

static int end(void *context, const struct call *call, const struct call_end *end) {
    struct history *history = context;
    const struct allocator *allocator = &allocators[call->callee->role - 1];
    struct outer *outer = map_get_pointer(&history->outermost, call->place.thread);
    if (!outer || outer->id != call->id)
        return 0;
    free(outer);
    map_remove(&history->outermost, call->place.thread);
    if (!end->note || allocator->size == NONE)
        return 0;
    uint64_t start = find_start(allocator, end);
    uint64_t size = call->words[allocator->size] *
                    (allocator->count == NONE ? 1 : call->words[allocator->count]);
    if ((start || size == 0) && frees_block(history, call))
        TRY(report_free(history, call));
    bool holds_it = history->address - start < size || history->address == start;
    if (start && !holds_it && start == history->block.start)
        history->block = (struct range){0}; /* The next free there is of a smaller block. */
    if (!start || !holds_it)
        return 0;
    history->block = (struct range){start, start + size};
    history->has_size = true;
    history->freer = 0;
    return report(history, call, "allocated");
}

int calls_list_blocks(const struct call_question *question, uint64_t address, bool as_json,
                      struct calls_summary *summary) {
    struct history history = {address, as_json, summary, .block = {address, address},
                              .listing = {stdout, .separator = as_json ? "," : ""}};
    int verdict =
        calls_follow(question, &question->replay, &(struct call_watcher){&history, begin, end});
    AUTO_FREE struct error *cause = error_save();
    int status = listing_finish(&history.listing);
    for (size_t i = 0; i < history.outermost.capacity; i++)
        free((void *)history.outermost.slots[i].value);
    map_free(&history.outermost);
    map_free(&history.ending);
    vec_free(&history.draft);
    if (verdict < 0)
        error_restore(&cause);
    return verdict ?: status;
}
