#include "engine/watching.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "base/alloc.h"
#include "base/error.h"
#include "engine/cpu.h"
#include "tracee/memory.h"
#include "translate/watch.h"

/* ---- The tables ---- */

typedef VEC(struct runtime_range) range_list;

static int compare_starts(const void *first, const void *second) {
    const struct runtime_range *a = first, *b = second;
    return (a->start > b->start) - (a->start < b->start);
}

static void join_ranges(range_list *list, uint64_t widest_gap) {
    size_t count = 0;
    vec_each (range, list) {
        if (count > 0 && range->start <= list->items[count - 1].end + widest_gap)
            list->items[count - 1].end = MAX(list->items[count - 1].end, range->end);
        else
            list->items[count++] = *range;
    }
    list->count = count;
}

/* If there are too many, the nearest are joined, which only costs steps. */
static void make_list(range_list *list, const struct traps *traps, bool is_for_reads) {
    enum { MOST_RANGES = WATCH_LIST_BYTES / sizeof(struct runtime_range) - 1 };
    range_list ranges = {0};
    for (size_t i = 0; traps && i < traps->watchpoints.count; i++) {
        struct watchpoint watchpoint = traps->watchpoints.items[i];
        if (!is_for_reads || watchpoint.reads)
            vec_push(&ranges, {watchpoint.address, watchpoint.address + watchpoint.length});
    }
    if (ranges.count > 1)
        qsort(ranges.items, ranges.count, sizeof *ranges.items, compare_starts);
    join_ranges(&ranges, 0);
    for (uint64_t gap = 1; ranges.count > MOST_RANGES; gap *= 2)
        join_ranges(&ranges, gap);
    vec_push(list, (struct runtime_range){0});
    vec_each (range, &ranges)
        vec_push(list, *range);
    vec_free(&ranges);
    while (list->count & (list->count - 1))
        vec_push(list, {UINT64_MAX, UINT64_MAX});
    list->items[0].start = list->count * sizeof *list->items;
}

static int write_list(struct task *task, const struct traps *traps, bool is_for_reads) {
    range_list list = {0};
    make_list(&list, traps, is_for_reads);
    AUTO_FREE struct runtime_range *ranges = list.items;
    return memory_write(task, task_low(task, WATCH_LIST(is_for_reads)), ranges,
                        list.count * sizeof *ranges);
}

static int write_filter(struct task *task, const struct traps *traps) {
    AUTO_FREE uint8_t *filter = alloc_zeroed(WATCH_FILTER_BYTES);
    vec_each (watchpoint, &traps->watchpoints) {
        tracee_address start = watchpoint->address, last = start + watchpoint->length - 1;
        uint64_t first = (start - MIN(start, WATCH_FILTER_REACH - 1)) >> WATCH_GRANULE_BITS;
        uint64_t count = MIN((last >> WATCH_GRANULE_BITS) + 1 - first, WATCH_FILTER_BYTES);
        for (uint64_t i = 0; i < count; i++)
            filter[(first + i) % WATCH_FILTER_BYTES] = 1;
    }
    return memory_write(task, task_low(task, WATCH_FILTER), filter, WATCH_FILTER_BYTES);
}

int watching_publish(struct watch_tables *tables, struct task *task, const struct traps *traps) {
    uint64_t hash = 0;
    for (size_t i = 0; traps && i < traps->watchpoints.count; i++) {
        const struct watchpoint *watchpoint = &traps->watchpoints.items[i];
        const uint64_t words[] = {watchpoint->address, watchpoint->length, watchpoint->reads};
        hash = XXH3_64bits_withSeed(words, sizeof words, hash);
    }
    if (hash != tables->lists) {
        TRY(write_list(task, traps, false));
        TRY(write_list(task, traps, true));
        tables->lists = hash;
    }
    /* A search turns its traps off and on all the time, and empty lists are enough for that. */
    if (traps && hash != tables->filter) {
        TRY(write_filter(task, traps));
        tables->filter = hash;
    }
    return 0;
}

/* ---- Steps ---- */

static uint64_t hash_bytes(struct task *task, struct watchpoint bytes) {
    uint64_t hash;
    memory_hash(task, bytes.address, bytes.length, &hash);
    return hash;
}

static void note_bytes(struct watched_step *step, const struct traps *traps, struct task *task,
                       const struct memory_access *access, tracee_address start, uint64_t length) {
    vec_each (watchpoint, &traps->watchpoints) {
        tracee_address first = MAX(start, watchpoint->address);
        tracee_address end = MIN(start + length, watchpoint->address + watchpoint->length);
        bool is_read = watchpoint->reads && access->reads;
        if (first >= end || !(is_read || access->writes))
            continue;
        struct watched_piece piece = {{first, end - first, watchpoint->reads},
                                      .must_change = access->is_partial && !is_read};
        piece.hash = piece.must_change ? hash_bytes(task, piece.bytes) : 0;
        vec_push(&step->pieces, piece);
    }
}

static int read_vector(const struct task *task, unsigned number, uint8_t bytes[64]) {
    enum { XMM_OFFSET = 160, YMM_STATE = 2, ZMM_STATE = 6, HIGH_ZMM_STATE = 7, LOW_VECTORS = 16 };
    uint8_t area[VECTOR_STATE_ROOM] = {0};
    size_t size = sizeof area;
    struct save_layout layout = cpu_save_layout();
    TRY(task_get_vector_state(task, area, &size));
    if (number >= LOW_VECTORS) {
        memcpy(bytes, area + layout.offsets[HIGH_ZMM_STATE] + 64UL * (number - LOW_VECTORS), 64);
    } else { /* An instruction uses no part that the CPU lacks. */
        memcpy(bytes, area + XMM_OFFSET + 16UL * number, 16);
        memcpy(bytes + 16, area + layout.offsets[YMM_STATE] + 16UL * number, 16);
        memcpy(bytes + 32, area + layout.offsets[ZMM_STATE] + 32UL * number, 32);
    }
    return 0;
}

/* Of the low `size` bytes. */
static int64_t signed_value(const void *bytes, unsigned size) {
    uint64_t value = 0;
    memcpy(&value, bytes, size);
    return (int64_t)(value << (64 - 8 * size)) >> (64 - 8 * size);
}

static int note_access(struct watched_step *step, const struct traps *traps, struct task *task,
                       struct memory_access access) {
    const uint64_t *general = task->registers.general;
    uint8_t indexes[64] = {0};
    uint64_t stride = 0;
    if (access.is_scattered)
        TRY(read_vector(task, access.selector, indexes));
    if (access.is_tile && access.index >= 0) {
        stride = general[access.index] * access.scale;
        access.index = -1;
    }
    if (access.picks_bit)
        access.displacement +=
            (signed_value(&general[access.selector], access.size) >> 3) & -(int64_t)access.size;
    for (size_t i = 0; i < access.pieces; i++) {
        struct memory_access piece = access;
        piece.displacement +=
            access.is_scattered
                ? signed_value(indexes + i * access.index_bytes, access.index_bytes) * access.scale
                : (int64_t)(i * stride);
        note_bytes(step, traps, task, &access, access_address(piece, &task->registers),
                   access.span);
    }
    return 0;
}

int watching_begin_step(struct watched_step *step, const struct traps *traps, struct task *task,
                        const struct instruction *instruction) {
    struct memory_accesses accesses;
    *step = (struct watched_step){.before = task->registers};
    operands_find_accesses(instruction, &accesses);
    vec_each (access, &accesses)
        if (!instruction->repeats)
            TRY(note_access(step, traps, task, *access));
    return 0;
}

/* Its pointers tell how far it has come, even if it has then faulted. */
static void note_repeats(struct watched_step *step, const struct traps *traps, struct task *task,
                         const struct instruction *instruction) {
    struct memory_accesses accesses;
    operands_find_accesses(instruction, &accesses);
    vec_each (access, &accesses) {
        tracee_address from = access_address(*access, &step->before);
        tracee_address to = access_address(*access, &task->registers);
        access->is_partial = false;
        note_bytes(step, traps, task, access, to < from ? to + access->size : from,
                   MAX(from, to) - MIN(from, to));
    }
}

void watching_end_step(struct watched_step *step, const struct traps *traps, struct task *task,
                       struct stop *stop) {
    bool repeats = stop->instruction.repeats;
    if (repeats)
        note_repeats(step, traps, task, &stop->instruction);
    vec_each (piece, &step->pieces)
        if (!stop->watched.length && (repeats || stop->kind == STOP_PAUSED) &&
            (!piece->must_change || hash_bytes(task, piece->bytes) != piece->hash))
            stop->watched = piece->bytes;
}

bool watching_foresees(const struct traps *traps, struct task *task, tracee_address next) {
    struct instruction instruction;
    struct memory_accesses accesses;
    engine_decode(task, &instruction);
    if (instruction.kind != INSTRUCTION_PLAIN || instruction.repeats ||
        instruction_end(&instruction) != next)
        return false;
    operands_find_accesses(&instruction, &accesses);
    struct watched_step step = {0};
    vec_each (access, &accesses)
        if (!access->is_partial && !access_is_strewn(access) && access->span == access->size)
            note_bytes(&step, traps, task, access, access_address(*access, &task->registers),
                       access->size);
    bool touches = step.pieces.count > 0;
    vec_free(&step.pieces);
    return touches;
}
