#include "engine/code_map.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/common_lock.h"
#include "base/error.h"
#include "engine/buffer.h"
#include "engine/own_code.h"
#include "engine/unit_pool.h"
#include "engine/watching.h"
#include "runtime/runtime.h"
#include "tracee/inject.h"
#include "tracee/memory.h"
#include "tracee/space.h"
#include "tracee/vacate.h"
#include "translate/breakpoints.h"

enum { OWN_SLOT = ZONE_MODULE_SLOTS, PROBE_SLOT, SEALED_SLOT };
/* Where a block has its units. Those of modules lie on both sides of the low range. */
enum { FIRST_ENGINE_ROOM = 1, LARGE_UNIT_OFFSET = 4 * UNIT_ROOM, LARGE_UNIT_BYTES = 4 * UNIT_ROOM };
enum { FIRST_MODULE_OFFSET = LARGE_UNIT_OFFSET + LARGE_UNIT_BYTES };
#define MODULE_BYTES (54UL * UNIT_ROOM)
enum { TARGET_SLOTS = 1 << RUNTIME_TARGET_BITS };

struct code_map {
    VEC(struct shared_unit *) shared;
    struct map counted;          /* The bases of those whose counters are mapped. */
    struct own_code own, sealed; /* The second stands in for the first while seals are used. */
    struct seals seals;
    struct unit *probing;
    const struct instrument *probe;
    tracee_address block; /* Of the layout that the units were made for. */
    struct watch_tables watch_tables;
    uint64_t edition;
    unsigned published_generations;
    bool published_sealed;
    bool list_is_stale, targets_are_stale;
    bool has_returns; /* That table is good. Few spaces need it. */
};

static struct code_map *map_of(const struct task *task) {
    return task->space->engine_state;
}

static void drop_units(struct code_map *map) {
    vec_each (shared, &map->shared)
        (*shared)->users--;
    vec_free(&map->shared);
    map_free(&map->counted);
    own_code_free(&map->own);
    own_code_free(&map->sealed);
    unit_destroy(map->probing);
}

static void free_map(void *state) {
    struct code_map *map = state;
    drop_units(map);
    seals_free(&map->seals);
    free(map);
}

static uint64_t new_edition(void) {
    static _Atomic uint64_t editions;
    return ++editions;
}

uint64_t code_map_edition(const struct task *task) {
    return map_of(task)->edition;
}

static struct code_map *attach_map(struct task *task) {
    task->space->free_engine_state = free_map;
    return task->space->engine_state = alloc_zeroed(sizeof(struct code_map));
}

void code_map_start(struct task *task) {
    attach_map(task)->targets_are_stale = true;
    map_of(task)->block = task->space->layout.block;
}

void code_map_inherit(struct task *child, const struct task *parent) {
    const struct code_map *original = map_of(parent);
    struct code_map *map = attach_map(child);
    vec_each (shared, &original->shared) {
        vec_push(&map->shared, *shared);
        (*shared)->users++;
        if (map_get(&original->counted, (*shared)->key.base))
            map_put(&map->counted, (*shared)->key.base, true);
    }
    /* The child's tables may lead into units of the parent's own, which are about to differ. */
    bool has_own_units = original->own.unit || original->sealed.unit || original->probing;
    map->block = original->block;
    map->has_returns = original->has_returns;
    map->watch_tables = original->watch_tables;
    map->published_generations = original->published_generations;
    map->list_is_stale = original->list_is_stale || has_own_units;
    map->targets_are_stale = original->targets_are_stale || has_own_units;
}

static struct own_code *own_in_use(struct code_map *map) {
    return map->seals.are_used ? &map->sealed : &map->own;
}

struct seals *code_map_seals(const struct task *task) {
    return &map_of(task)->seals;
}

int code_map_check_seals(struct task *task, bool allowed) {
    struct code_map *map = map_of(task);
    TRY(seals_verify(&map->seals, task, allowed && !map->probe));
    if (!map->seals.are_broken)
        return 0;
    TRY(seals_lift(&map->seals, task));
    size_t blocks = 0;
    vec_each (seal, &map->seals.pages)
        blocks += seal->is_broken ? own_code_drop_page(&map->sealed, seal->page) : 0;
    seals_forget(&map->seals, blocks);
    return 0;
}

static void follow_changes(struct task *task) {
    struct code_map *map = map_of(task);
    if (map->block != task->space->layout.block) {
        drop_units(map);
        *map = (struct code_map){
            .seals = map->seals,
            .probe = map->probe,
            .watch_tables = map->watch_tables,
            .block = task->space->layout.block,
            .list_is_stale = true,
            .targets_are_stale = true,
        };
    }
    vec_each (change, &task->space->changed_code) {
        for (size_t i = map->shared.count; i-- > 0;) {
            struct shared_unit *shared = map->shared.items[i];
            if (shared->key.start < change->end && shared->key.end > change->start) {
                shared->users--;
                vec_remove(&map->shared, i, 1);
                map->list_is_stale = map->targets_are_stale = true;
            }
        }
        own_code_follow_change(&map->own, task, *change);
        own_code_follow_change(&map->sealed, task, *change);
    }
    task->space->changed_code.count = 0;
}

static int map_into_task(struct task *task, const struct unit *unit) {
    map_of(task)->list_is_stale = true;
    map_remove(&map_of(task)->counted, unit->base.value);
    return inject_code_mapping(task, unit->fd, unit->base.value, unit->size);
}

int code_map_add_counters(struct engine *engine, struct task *task) {
    struct code_map *map = map_of(task);
    vec_each (shared, &map->shared) {
        const struct unit *unit = (*shared)->unit;
        if (!unit->counts || map_get(&map->counted, unit->base.value))
            continue;
        int status = buffer_map_shared(task, unit_address(unit, unit_counters_start(unit)).value,
                                       unit_counter_bytes(unit), (*shared)->counters_offset);
        if (status == -ESRCH)
            return status;
        if (status < 0) /* The process may have as many mappings as it can. */
            unit_pool_stop_counting(engine->units, *shared);
        else
            map_put(&map->counted, unit->base.value, true);
    }
    return 0;
}

static int need_unit(struct task *task, struct unit **unit, unsigned slot) {
    if (*unit)
        return 0;
    uint64_t block = map_of(task)->block, room = FIRST_ENGINE_ROOM + slot - OWN_SLOT;
    uint64_t base = block ? block + room * UNIT_ROOM : zone_slot_start(slot);
    TRY(unit_create((struct cache_address){base}, UNIT_ROOM, unit));
    TRY(map_into_task(task, *unit));
    unit_close_file(*unit);
    return 0;
}

static bool is_taken(const struct code_map *map, uint64_t base, uint64_t size) {
    vec_each (shared, &map->shared)
        if ((*shared)->key.base < base + size && (*shared)->key.base + (*shared)->key.size > base)
            return true;
    return false;
}

/* A module gets the same place in every run, unless another has come to that first. */
static uint64_t place_in_block(const struct code_map *map, uint64_t slot, uint64_t size) {
    for (uint64_t i = 0; i < MODULE_BYTES; i += UNIT_ALIGNMENT) {
        uint64_t start = (slot * UNIT_ALIGNMENT + i) % MODULE_BYTES,
                 offset = FIRST_MODULE_OFFSET + start;
        if (start + size <= MODULE_BYTES && (offset + size <= USUAL_STUBS || offset >= USUAL_END) &&
            !is_taken(map, map->block + offset, size))
            return map->block + offset;
    }
    return 0;
}

static bool can_share(const struct mapping *mapping) {
    return mapping->object && !mapping->object->is_mutable && !mapping->shared &&
           !mapping->altered &&
           ((mapping->start - ZONE_START) / ZONE_STRIDE < ZONE_MODULE_SLOTS ||
            mapping->end < USUAL_START);
}

/* What a browser runs of its code would fill a room several times over. An instrument's account of
 * a unit may not reach further than that. */
static bool needs_large_unit(const struct mapping *mapping, const struct instrument *instrument) {
    return can_share(mapping) && mapping->end - mapping->start > UNIT_ROOM &&
           !(instrument && (instrument->needs & NEEDS_CURSOR));
}

/* Sets the base and the size of a shared unit for the mapping. Returns whether it can have one. */
static bool place_unit(const struct task *task, const struct mapping *mapping,
                       const struct instrument *instrument, struct unit_key *key) {
    enum { SMALLEST_UNIT = 4 << 20, EXPANSION = 16 };
    const struct code_map *map = map_of(task);
    if (!can_share(mapping))
        return false;
    key->base = map->block + LARGE_UNIT_OFFSET;
    key->size = LARGE_UNIT_BYTES;
    if (map->block && needs_large_unit(mapping, instrument) && !is_taken(map, key->base, key->size))
        return true;
    key->size = SMALLEST_UNIT;
    while (key->size < UNIT_ROOM && key->size < (mapping->end - mapping->start) * EXPANSION)
        key->size *= 2;
    uint64_t slot = (mapping->start - ZONE_START) / ZONE_STRIDE;
    if (map->block)
        return (key->base = place_in_block(map, slot, key->size));
    key->base = slot < ZONE_MODULE_SLOTS ? zone_slot_start(slot) : USUAL_UNIT;
    return !is_taken(map, key->base, key->size) && !layout_has_ceded(&task->space->layout, slot);
}

static const struct instrument *instrument_for(const struct engine *engine,
                                               const struct mapping *mapping) {
    const struct instrument *instrument = engine->client->instrument;
    if (engine->client->instrument_for)
        return engine->client->instrument_for(engine->client, mapping);
    if (!instrument || !instrument->for_file)
        return instrument;
    return instrument->for_file(mapping->object ? mapping->object->name : NULL);
}

static int share(struct engine *engine, struct task *task, struct unit_key key,
                 const struct instrument *instrument, struct unit **unit) {
    if (instrument)
        memcpy(key.instrument, instrument->name, sizeof key.instrument);
    struct shared_unit *shared;
    TRY(unit_pool_get(engine->units, engine->runtime, &key, &shared));
    shared->instrument = instrument;
    shared->users++;
    vec_push(&map_of(task)->shared, shared);
    return map_into_task(task, *unit = shared->unit);
}

static size_t read_settled(void *context, tracee_address address, void *bytes, size_t size) {
    struct task *task = context;
    const struct mapping *mapping = space_find(task->space, address);
    own_code_note_settled(own_in_use(map_of(task)), (struct range){mapping->start, mapping->end});
    return memory_read(task, address, bytes, size);
}

/* Only a system call can change such a page. */
static bool watch_by_calls(void *task, tracee_address page) {
    (void)task, (void)page;
    return true;
}

static bool watch_by_seal(void *task, tracee_address page) {
    return seals_trust(&map_of(task)->seals, task, page);
}

static bool is_restless(void *task, tracee_address address, size_t size) {
    return own_code_is_restless(own_in_use(map_of(task)), address, size);
}

static void revive(void *task, tracee_address pc) {
    own_code_revive(own_in_use(map_of(task)), task, pc);
}

static void note_block(void *task, const struct block *block, uint32_t way_out) {
    own_code_note_block(own_in_use(map_of(task)), task, block, way_out);
}

static uint8_t overhang_of(struct task *task, const struct mapping *mapping) {
    return space_permits(task->space, mapping->end, 1, PROT_READ | PROT_EXEC)
               ? INSTRUCTION_MAX_LENGTH - 1
               : 0;
}

int code_map_resolve(struct engine *engine, struct task *task, tracee_address pc,
                     struct unit **unit, struct source *source) {
    struct code_map *map = map_of(task);
    follow_changes(task);
    *source = (struct source){.read = memory_read_callback, .context = task};
    source->variances = engine->setup.variances;
    vec_each (shared, &map->shared) {
        source->start = (*shared)->key.start;
        source->end = (*shared)->key.end;
        *unit = (*shared)->unit;
        if (!map->probe && source_contains(source, pc)) {
            instruments_add(&source->instruments, (*shared)->instrument);
            return 0;
        }
    }
    const struct mapping *mapping = space_find(task->space, pc);
    *unit = NULL;
    if (!mapping || !(mapping->protection & PROT_EXEC))
        return 0;
    source->start = mapping->start;
    source->end = mapping->end;
    source->can_change = own_code_can_change(mapping);
    const struct instrument *instrument = instrument_for(engine, mapping);
    if (!map->block && needs_large_unit(mapping, instrument)) { /* Only a block has room for it. */
        TRY(vacate_range(task, (struct range){USUAL_START, USUAL_END}));
        follow_changes(task);
    }
    instruments_add(&source->instruments, instrument);
    instruments_add(&source->instruments, map->probe);
    source->is_stack = space_find(task->space, task->registers.general[RSP]) == mapping;
    struct unit_key key = {.offset = mapping->offset,
                           .start = mapping->start,
                           .end = mapping->end,
                           .variances = engine->setup.variances};
    if (map->probe) {
        TRY(need_unit(task, &map->probing, PROBE_SLOT));
        *unit = map->probing;
    } else if (place_unit(task, mapping, instrument, &key)) {
        key.content = mapping->object->content;
        TRY(share(engine, task, key, instrument, unit));
    } else {
        bool can_be_sealed = seals_suit(task, mapping) && !source->is_stack;
        TRY(need_unit(task, &own_in_use(map)->unit, map->seals.are_used ? SEALED_SLOT : OWN_SLOT));
        *unit = own_in_use(map)->unit;
        source->overhang = overhang_of(task, mapping);
        source->note_block = note_block;
        map->list_is_stale |=
            own_code_enter(own_in_use(map), task,
                           (struct range){source->start, source->end + source->overhang}, pc);
        if (own_code_is_settled(mapping)) {
            source->read = read_settled;
            return 0;
        }
        if (!source->can_change)
            source->watch = watch_by_calls;
        else if (can_be_sealed && map->seals.are_used)
            source->watch = watch_by_seal;
        source->can_change = true;
        source->is_restless = is_restless;
        source->revive = revive;
        map->seals.are_wanted |= can_be_sealed;
    }
    return 0;
}

static int publish_list(struct task *task) {
    struct code_map *map = map_of(task);
    struct runtime_unit list[ZONE_MODULE_SLOTS + 1 + OWN_CODE_MOST_RANGES + 1];
    size_t count = 0;
    vec_each (shared, &map->shared) {
        const struct unit_key *key = &(*shared)->key;
        if (!map->probe)
            list[count++] = (struct runtime_unit){key->start, key->end, key->base};
    }
    const struct own_code *own = own_in_use(map);
    vec_each (range, &own->ranges)
        if (!map->probe && own->unit)
            list[count++] = (struct runtime_unit){range->start, range->end, own->unit->base.value};
    if (map->probe && map->probing)
        list[count++] = (struct runtime_unit){0, UINT64_MAX, map->probing->base.value};
    list[count++] = (struct runtime_unit){0};
    return memory_write(task, task_low(task, RUNTIME_UNITS), list, count * sizeof *list);
}

static int fill_table(struct task *task, struct low_address table, size_t slots, uint32_t offset) {
    enum { CHUNK_SLOTS = RUNTIME_RETURN_SLOTS };
    uint64_t chunk[CHUNK_SLOTS], target = task_low(task, LOW_RUNTIME) + offset;
    AUTO_ASIDE;
    for (size_t i = 0; i < CHUNK_SLOTS; i++)
        chunk[i] = target;
    for (size_t done = 0; done < slots; done += CHUNK_SLOTS)
        TRY(memory_write(task, task_low(task, table) + done * sizeof *chunk, chunk, sizeof chunk));
    return 0;
}

int code_map_publish(struct task *task) {
    struct code_map *map = map_of(task);
    /* Generations only grow, and losing a unit makes the targets stale anyway. */
    const struct unit *own = own_in_use(map)->unit;
    unsigned generations =
        (own ? own->generation : 0) + (map->probing ? map->probing->generation : 0);
    if (map->published_sealed != map->seals.are_used)
        map->list_is_stale = map->targets_are_stale = true;
    map->published_sealed = map->seals.are_used;
    bool pairs = false;
    vec_each (shared, &map->shared) {
        generations += (*shared)->unit->generation;
        pairs |= (*shared)->unit->header->pairs;
    }
    if (!map->edition || map->list_is_stale || map->targets_are_stale ||
        generations != map->published_generations)
        map->edition = new_edition();
    if (map->list_is_stale)
        TRY(publish_list(task));
    if (map->targets_are_stale || generations != map->published_generations) {
        TRY(fill_table(task, RUNTIME_TARGETS, TARGET_SLOTS, RUNTIME_LOOKUP_OFFSET));
        map->has_returns = false;
    }
    if (pairs && !map->has_returns)
        TRY(fill_table(task, RUNTIME_RETURNS, RUNTIME_RETURN_SLOTS, RUNTIME_RETURN_LOOKUP_OFFSET));
    map->has_returns |= pairs;
    map->list_is_stale = map->targets_are_stale = false;
    map->published_generations = generations;
    return 0;
}

static bool unit_contains(const struct unit *unit, struct cache_address address) {
    return unit && unit_offset(unit, address) < unit->size;
}

struct unit *code_map_unit_at(const struct task *task, struct cache_address address) {
    const struct code_map *map = map_of(task);
    vec_each (shared, &map->shared)
        if (unit_contains((*shared)->unit, address))
            return (*shared)->unit;
    if (unit_contains(map->probing, address))
        return map->probing;
    if (unit_contains(map->sealed.unit, address))
        return map->sealed.unit;
    return unit_contains(map->own.unit, address) ? map->own.unit : NULL;
}

void code_map_note_stale(struct task *task, const struct unit *unit, uint32_t offset) {
    struct code_map *map = map_of(task);
    if (unit != map->probing)
        own_code_note_stale(unit == map->own.unit ? &map->own : &map->sealed, task,
                            task->registers.pc, offset);
}

void code_map_set_probe(struct task *task, const struct instrument *probe) {
    struct code_map *map = map_of(task);
    map->probe = probe;
    map->list_is_stale = map->targets_are_stale = true;
    if (map->probing)
        unit_clear(map->probing);
}

/* Counts through the units in use. Past the last it gives NULL. */
static struct unit *unit_number(struct code_map *map, size_t index) {
    if (index < map->shared.count)
        return map->shared.items[index]->unit;
    index -= map->shared.count;
    if (own_in_use(map)->unit && index-- == 0)
        return own_in_use(map)->unit;
    return index == 0 ? map->probing : NULL;
}

static struct unit *unit_for(struct code_map *map, tracee_address pc) {
    if (map->probe)
        return map->probing;
    vec_each (shared, &map->shared)
        if (pc >= (*shared)->key.start && pc < (*shared)->key.end)
            return (*shared)->unit;
    return own_in_use(map)->unit;
}

struct unit *code_map_unit_for(const struct task *task, tracee_address pc) {
    return map_of(task)->probe ? NULL : unit_for(map_of(task), pc);
}

/* Code that looks at accesses is slow, but a search leaves its traps out for a moment at a time. */
static void relax_in_time(struct engine *engine, struct code_map *map, enum precision needed) {
    enum { PATIENCE_TICKS = 1 << 29 };
    struct unit *unit;
    if (needed < engine->precision && engine->ticks_since_used < PATIENCE_TICKS)
        return;
    for (size_t i = 0; needed < engine->precision && (unit = unit_number(map, i)); i++)
        breakpoints_relax(unit, needed);
    engine->precision = needed;
    engine->ticks_since_used = 0;
}

int code_map_follow_traps(struct engine *engine, struct task *task) {
    struct code_map *map = map_of(task);
    const struct traps *traps = engine->traps, *wide = engine->wide_traps;
    struct unit *unit;
    bool reads = false;
    for (size_t i = 0; traps && i < traps->breakpoints.count; i++)
        if ((unit = unit_for(map, traps->breakpoints.items[i])))
            breakpoints_make_precise(unit, PRECISE);
    for (size_t i = 0; traps && i < traps->watchpoints.count; i++)
        reads |= traps->watchpoints.items[i].reads;
    enum precision everywhere = !wide   ? PRECISE
                                : reads ? PRECISE_WITH_ACCESSES
                                        : PRECISE_WITH_WRITES;
    relax_in_time(engine, map, everywhere);
    /* In other code a compare may run twice, and so read twice. */
    for (size_t i = 0; (wide || reads) && (unit = unit_number(map, i)); i++)
        breakpoints_make_precise(unit, everywhere);
    return watching_publish(&map->watch_tables, task, wide);
}

void code_map_plant(struct task *task, const struct traps *traps) {
    struct unit *unit;
    for (size_t i = 0; (unit = unit_number(map_of(task), i)); i++)
        breakpoints_plant(unit, traps->breakpoints.items, traps->breakpoints.count);
}

void code_map_lift(struct task *task) {
    struct unit *unit;
    for (size_t i = 0; (unit = unit_number(map_of(task), i)); i++)
        breakpoints_lift(unit);
}
