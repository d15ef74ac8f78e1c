#include "snapshot/compare.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/map.h"
#include "base/shelf.h"
#include "base/trace_error.h"
#include "snapshot/script.h"
#include "syscall/effects.h"
#include "tracee/layout.h"
#include "tracee/memory.h"

#define DIFFER(...) error_set(ESNAPSHOT_DIFFERS, __VA_ARGS__)

struct comparison {
    struct tracefmt_reader *reader;
    struct tracefmt_snapshot *snapshot;
    struct survey survey;
    struct map spaces;    /* By the id of their first thread. */
    struct map pages;     /* The snapshot's. An object's has its hash. */
    uint64_t unmet_pages; /* Of objects. */
    uint8_t bytes[TRACEFMT_CHUNK_BYTES];
};

static int next_stored(struct comparison *comparison, const struct tracefmt_event **event) {
    struct tracefmt_error error;
    int more = tracefmt_snapshot_next(comparison->snapshot, event, &error);
    return more < 0 ? error_from_trace(&error) : more;
}

/* ---- All but the pages ---- */

static int compare_registers(uint32_t thread, const struct tracefmt_effect *stored,
                             const struct tracefmt_effect *reached) {
    enum { DIRECTION_FLAG = 0x400 };
    struct tracefmt_registers a, b;
    effect_registers(stored, &a);
    effect_registers(reached, &b);
    a.flags &= DIRECTION_FLAG; /* CPUs differ in the flags that they leave undefined. */
    b.flags &= DIRECTION_FLAG;
    for (size_t i = 0; i < EFFECT_REGISTER_COUNT; i++) {
        uint64_t had, has;
        effect_register(&a, i, &had);
        const char *name = effect_register(&b, i, &has);
        if (had != has)
            return DIFFER("it has %#lx in %s of thread %u, and the replay %#lx", had, name, thread,
                          has);
    }
    return 0;
}

/* The rest of a save area depends on the CPU, and on which parts have been in use. */
static bool has_same_xmm(const struct tracefmt_effect *a, const struct tracefmt_effect *b) {
    enum { XMM_START = 160, XMM_BYTES = 256 };
    return MIN(a->size, b->size) >= XMM_START + XMM_BYTES &&
           memcmp((char *)a->data + XMM_START, (char *)b->data + XMM_START, XMM_BYTES) == 0;
}

/* Replay's copy of such an object has only what the program touched, and no code reads it. */
static bool is_outside(const struct comparison *comparison, uint64_t id) {
    vec_each (object, &comparison->survey.objects)
        if ((*object)->object.id == id)
            return (*object)->object.is_outside;
    return false;
}

/* How far a stack or outside memory has grown makes no difference to the program. */
static struct tracefmt_effect without_growth(const struct comparison *comparison,
                                             struct tracefmt_effect effect) {
    if (effect.kind == TRACEFMT_EFFECT_OBJECT && is_outside(comparison, effect.object.id))
        effect.object.size = 0;
    if (effect.kind == TRACEFMT_EFFECT_MAP && (effect.map.flags & TRACEFMT_MAP_GROWS_DOWN)) {
        effect.map.address += effect.map.length;
        effect.map.length = 0;
    }
    return effect;
}

static int compare_effect(uint32_t thread, struct tracefmt_effect stored,
                          struct tracefmt_effect reached) {
    if (stored.kind != reached.kind ||
        memcmp(stored.words, reached.words, sizeof stored.words) != 0)
        return DIFFER("for thread %u it has %s %#lx %#lx, and the replay %s %#lx %#lx", thread,
                      effect_layout(stored.kind)->name, stored.words[0], stored.words[1],
                      effect_layout(reached.kind)->name, reached.words[0], reached.words[1]);
    if (stored.kind == TRACEFMT_EFFECT_VECTOR_STATE && !has_same_xmm(&stored, &reached))
        return DIFFER("the vector registers of thread %u differ", thread);
    return stored.kind == TRACEFMT_EFFECT_REGISTERS ? compare_registers(thread, &stored, &reached)
                                                    : 0;
}

static int compare_event(void *comparison, const struct tracefmt_event *reached) {
    const struct tracefmt_event *stored;
    int more = next_stored(comparison, &stored);
    TRY(more);
    if (!more || stored->kind != reached->kind || stored->task != reached->task)
        return DIFFER("its threads and processes differ");
    for (size_t i = 0; i < MIN(stored->effect_count, reached->effect_count); i++)
        TRY(compare_effect(stored->task, without_growth(comparison, stored->effects[i]),
                           without_growth(comparison, reached->effects[i])));
    if (stored->effect_count != reached->effect_count)
        return DIFFER("the mappings of process %u differ", stored->task);
    return 0;
}

static int compare_threads(struct comparison *comparison,
                           const struct tracefmt_snapshot_label *label) {
    size_t index = 0;
    vec_each (space, &comparison->survey.spaces) {
        map_put_pointer(&comparison->spaces, space->threads.items[0]->id, space);
        if (surveyed_task(space)->space->users != space->threads.count)
            return DIFFER("it lacks a thread of process %u", space->threads.items[0]->process);
        vec_each (thread, &space->threads) {
            const struct tracefmt_snapshot_thread *stored = &label->threads[index];
            if (index++ == label->thread_count || stored->id != (*thread)->id)
                return DIFFER("its threads and processes differ");
            if (stored->ticks != (*thread)->ticks)
                return DIFFER("it has %lu ticks for thread %u, and the replay %lu", stored->ticks,
                              stored->id, (*thread)->ticks);
        }
    }
    return 0;
}

/* ---- The snapshot's pages ---- */

static uint64_t page_key(uint32_t task, uint64_t object, uint64_t place) {
    const uint64_t name[] = {object ? 0 : task, object, place};
    return XXH3_64bits(name, sizeof name);
}

static uint64_t page_hash(const uint8_t *bytes, size_t size) {
    return XXH3_64bits(bytes, size) | 1;
}

static int compare_bytes(const struct surveyed_space *space, uint64_t address,
                         const uint8_t *stored, const uint8_t *reached, size_t size) {
    if (memcmp(stored, reached, size) == 0)
        return 0;
    size_t i = 0;
    while (stored[i] == reached[i])
        i++;
    return DIFFER("it has the byte 0x%02x at %#lx in process %u, and the replay 0x%02x", stored[i],
                  address + i, space->threads.items[0]->process, reached[i]);
}

static bool shows_outside(const struct surveyed_space *space, uint64_t address) {
    const struct mapping *view;
    space_split_outside(surveyed_task(space)->space, address, address + 1, &view);
    return view;
}

static int meet_write(struct comparison *comparison, uint32_t thread,
                      const struct tracefmt_effect *effect) {
    const uint8_t *bytes = effect->data;
    bool is_object = effect->kind == TRACEFMT_EFFECT_OBJECT_WRITE;
    uint64_t start = is_object ? effect->change.offset : effect->write.address;
    const struct surveyed_space *space = map_get_pointer(&comparison->spaces, thread);
    if (!space || (!is_object && effect->kind != TRACEFMT_EFFECT_WRITE) ||
        effect->size > sizeof comparison->bytes)
        return DIFFER("its threads and processes differ");
    if (is_object ? is_outside(comparison, effect->change.object) : shows_outside(space, start))
        return 0;
    for (size_t done = 0; done < effect->size; done += PAGE_BYTES)
        map_put(&comparison->pages,
                page_key(thread, is_object ? effect->change.object : 0, start + done),
                is_object ? page_hash(bytes + done, MIN(effect->size - done, PAGE_BYTES)) : 1);
    if (is_object) {
        comparison->unmet_pages += page_ceiling(effect->size) / PAGE_BYTES;
        return 0;
    }
    TRY(memory_read_all(surveyed_task(space), start, comparison->bytes, effect->size));
    return compare_bytes(space, start, bytes, comparison->bytes, effect->size);
}

/* ---- The replay's pages ---- */

/* Reads what a private page would hold if it had never been written. `bytes` starts as zeros. */
static int read_beneath(const struct comparison *comparison, const struct surveyed_space *space,
                        uint64_t address, uint8_t *bytes) {
    const struct mapping *mapping =
        &space->mappings.items[vec_count_leading(item, &space->mappings, item->end <= address)];
    const struct surveyed_object *object = (struct surveyed_object *)mapping->object;
    struct tracefmt_error error;
    if (!object || (object->shelved < 0 && !object->object.content.low))
        return 0;
    AUTO_CLOSE int fd =
        object->shelved >= 0
            ? shelf_open(object->shelved, O_RDONLY)
            : tracefmt_reader_open_file(comparison->reader, object->object.content, &error);
    if (fd < 0)
        return object->shelved >= 0 ? fd : error_from_trace(&error);
    if (pread(fd, bytes, PAGE_BYTES, (off_t)(mapping->offset + address - mapping->start)) < 0)
        return error_from_errno("cannot read %s", object->object.name);
    return 0;
}

static int check_page(struct comparison *comparison, const struct parcel *parcel, uint64_t place,
                      const uint8_t *bytes, size_t size) {
    if (parcel->object ? parcel->object->object.is_outside : shows_outside(parcel->space, place))
        return 0;
    if (!parcel->object) {
        uint8_t beneath[PAGE_BYTES] = {0};
        TRY(read_beneath(comparison, parcel->space, place, beneath));
        return compare_bytes(parcel->space, place, beneath, bytes, size);
    }
    uint64_t stored = map_get(&comparison->pages, page_key(0, parcel->pages.object, place));
    comparison->unmet_pages -= stored != 0;
    if (stored ? stored != page_hash(bytes, size) : !page_is_zeros(bytes, size))
        return DIFFER("the page at offset %#lx of %s differs", place, parcel->object->object.name);
    return 0;
}

static int check_parcel(struct comparison *comparison, const struct parcel *parcel) {
    bool is_read = false;
    for (size_t index = 0, done = 0; index < TRACEFMT_CHUNK_PAGES; index++) {
        if (!pages_have(&parcel->pages, index))
            continue;
        uint64_t place = parcel->pages.start + index * PAGE_BYTES;
        size_t size = MIN(parcel->pages.size - done, PAGE_BYTES);
        if (parcel->object ||
            !map_get(&comparison->pages, page_key(parcel->pages.task, 0, place))) {
            if (!is_read)
                TRY(survey_read(&comparison->survey, parcel, comparison->bytes));
            is_read = true;
            TRY(check_page(comparison, parcel, place, comparison->bytes + done, size));
        }
        done += size;
    }
    return 0;
}

static int compare(struct comparison *comparison, const struct tracefmt_snapshot_label *label) {
    TRY(compare_threads(comparison, label));
    TRY(script_tell(&comparison->survey, compare_event, comparison));
    const struct tracefmt_event *event;
    int more;
    while ((more = next_stored(comparison, &event)) > 0)
        for (size_t i = 0; i < event->effect_count; i++)
            TRY(meet_write(comparison, event->task, &event->effects[i]));
    TRY(more);
    vec_each (parcel, &comparison->survey.parcels)
        TRY(check_parcel(comparison, parcel));
    return comparison->unmet_pages ? DIFFER("it has shared pages that the replay lacks") : 0;
}

int snapshot_compare(struct tracefmt_reader *reader, const char *path,
                     const struct tracefmt_snapshot_label *label,
                     const struct snapshot_state *state) {
    AUTO_FREE struct comparison *comparison = alloc_zeroed(sizeof *comparison);
    comparison->reader = reader;
    struct tracefmt_error error;
    if (tracefmt_snapshot_open(path, label, &comparison->snapshot, &error) < 0)
        return error_from_trace(&error);
    int status = survey_take(&comparison->survey, state, clock_now_ns() + SURVEY_PATIENCE_NS);
    if (status == 0)
        status = compare(comparison, label);
    survey_free(&comparison->survey);
    map_free(&comparison->spaces);
    map_free(&comparison->pages);
    tracefmt_snapshot_close(comparison->snapshot);
    return status;
}
