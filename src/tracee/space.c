#include "tracee/space.h"

#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/debug.h"
#include "tracee/layout.h"

#define each_mutable(item, first, to)                                                              \
    for (struct mapping * (item) = (first); (item) && (item)->start < (to);                        \
         (item) = mapping_set_next(item))

struct space *space_create(void) {
    struct space *space = alloc_zeroed(sizeof *space);
    space->users = 1;
    space->memory_fd = -1;
    return space;
}

void object_note_views(struct object *object) {
    if (object->views || !object->unviewed || object->is_listed)
        return;
    object->is_listed = true;
    vec_push(&object->unviewed->objects, object);
}

void object_make_outside(struct object *object) {
    if (object->is_outside)
        return;
    object->is_outside = true;
    for (struct mapping *view = LIST_FIRST(&object->all_views); view;
         view = LIST_NEXT(view, among_views))
        LIST_INSERT_HEAD(&view->space->outside, view, among_outside);
}

static void begin_view(struct space *space, struct mapping *mapping) {
    if (!mapping->object)
        return;
    mapping->space = space;
    mapping->object->views++;
    LIST_INSERT_HEAD(&mapping->object->all_views, mapping, among_views);
    if (mapping->object->is_outside)
        LIST_INSERT_HEAD(&space->outside, mapping, among_outside);
}

static void end_view(struct mapping *mapping) {
    if (!mapping->object)
        return;
    LIST_REMOVE(mapping, among_views);
    if (mapping->object->is_outside)
        LIST_REMOVE(mapping, among_outside);
    mapping->object->views--;
    object_note_views(mapping->object);
}

static struct mapping *insert(struct space *space, struct mapping *next,
                              const struct mapping *mapping) {
    struct mapping *added = mapping_set_insert(&space->mappings, next, mapping);
    begin_view(space, added);
    space->mapped_bytes += added->end - added->start;
    return added;
}

static void set_bounds(struct space *space, struct mapping *mapping, tracee_address start,
                       tracee_address end) {
    space->mapped_bytes += (end - start) - (mapping->end - mapping->start);
    mapping->start = start;
    mapping->end = end;
}

static void erase(struct space *space, struct mapping *mapping) {
    space->mapped_bytes -= mapping->end - mapping->start;
    end_view(mapping);
    mapping_set_remove(&space->mappings, mapping);
}

static struct space *copy(const struct space *parent, bool whole) {
    struct space *space = space_create();
    space_each (mapping, parent) {
        if (whole || !mapping->not_inherited)
            insert(space, NULL, mapping);
        else if (mapping->protection & PROT_EXEC)
            vec_push(&space->changed_code, (struct range){mapping->start, mapping->end});
    }
    vec_each (range, &parent->changed_code)
        vec_push(&space->changed_code, *range);
    space->buffer = parent->buffer;
    space->break_end = parent->break_end;
    space->stack_limit = parent->stack_limit;
    space->layout = parent->layout;
    space->vdso = parent->vdso;
    space->scratch_bytes = parent->scratch_bytes;
    return space;
}

struct space *space_inherit(struct space *parent, bool shared) {
    parent->users += shared;
    return shared ? parent : copy(parent, false);
}

struct space *space_copy(const struct space *space) {
    return copy(space, true);
}

void space_drop_engine(struct space *space) {
    if (space->release_buffer)
        space->release_buffer(space->buffer);
    if (space->engine_state)
        space->free_engine_state(space->engine_state);
    space->release_buffer = NULL;
    space->engine_state = NULL;
}

void space_release(struct space *space) {
    ASSERT(!space || space->users > 0);
    if (!space || --space->users > 0)
        return;
    space_drop_engine(space);
    if (space->aio)
        space->free_aio(space->aio);
    release_descriptor(&space->memory_fd);
    each_mutable (mapping, mapping_set_above(&space->mappings, 0), UINT64_MAX)
        end_view(mapping);
    mapping_set_free(&space->mappings);
    vec_free(&space->changed_code);
    vec_free(&space->call_scratch);
    free(space->windows);
    free(space->point_slots);
    free(space);
}

uint64_t space_stack_reach(const struct space *space) {
    enum { MOST_GROWTH = 1 << 30 };
    return space->stack_limit < MOST_GROWTH ? space->stack_limit : MOST_GROWTH;
}

const struct mapping *space_find(struct space *space, tracee_address address) {
    struct mapping *mapping = mapping_set_above(&space->mappings, address);
    if (!mapping)
        return NULL;
    /* A stack grows with no system call, so the model catches up when asked. */
    if (address < mapping->start && mapping->grows_down &&
        mapping->end - address <= space_stack_reach(space)) {
        const struct mapping *lower = mapping_set_previous(mapping);
        set_bounds(space, mapping, MAX(page_floor(address), lower ? lower->end : 0), mapping->end);
    }
    return address >= mapping->start ? mapping : NULL;
}

bool space_is_free(const struct space *space, tracee_address start, tracee_address end) {
    const struct mapping *mapping = mapping_set_above(&space->mappings, start);
    return !mapping || mapping->start >= end;
}

/* Finds a mapping or a reserved range that overlaps the `length` bytes at `start`. */
static bool find_obstacle(const struct space *space, tracee_address start, uint64_t length,
                          struct range *obstacle) {
    if (layout_find_reserved(&space->layout, start, start + length, obstacle))
        return true;
    if (space_is_free(space, start, start + length))
        return false;
    const struct mapping *mapping = mapping_set_above(&space->mappings, start);
    *obstacle = (struct range){mapping->start, mapping->end};
    return true;
}

tracee_address space_find_room(const struct space *space, tracee_address low, tracee_address high,
                               uint64_t length) {
    for (struct range obstacle; high >= low && high - low >= length; high = obstacle.start)
        if (!find_obstacle(space, high - length, length, &obstacle))
            return high - length;
    return 0;
}

tracee_address space_find_room_near(const struct space *space, tracee_address wanted,
                                    uint64_t length, struct range bounds) {
    if (wanted < bounds.start || wanted > bounds.end || length > bounds.end - wanted)
        return 0;
    /* Whichever of the two candidates is nearer gets the next try. 0 is one that has run out. */
    tracee_address below = wanted, above = wanted;
    while (below || above) {
        bool goes_up = !below || (above && above - wanted <= wanted - below);
        struct range obstacle;
        if (!find_obstacle(space, goes_up ? above : below, length, &obstacle))
            return goes_up ? above : below;
        if (goes_up)
            above = obstacle.end + length <= bounds.end ? obstacle.end : 0;
        else
            below = obstacle.start >= bounds.start + length ? obstacle.start - length : 0;
    }
    return 0;
}

tracee_address space_extent(struct space *space, tracee_address start, tracee_address end,
                            int protection) {
    while (start < end) {
        const struct mapping *mapping = space_find(space, start);
        if (!mapping || ((mapping->protection | mapping->withheld) & protection) != protection)
            return start;
        start = mapping->end;
    }
    return end;
}

/* Makes `address` a boundary, and returns the first mapping at or above it, or NULL. */
static struct mapping *split_at(struct space *space, tracee_address address) {
    struct mapping *lower = mapping_set_above(&space->mappings, address);
    if (!lower || lower->start >= address)
        return lower;
    struct mapping upper = *lower;
    upper.offset += address - upper.start;
    upper.start = address;
    set_bounds(space, lower, lower->start, address);
    return insert(space, mapping_set_next(lower), &upper);
}

/* Makes both ends boundaries, and returns the first mapping from `start` on, or NULL. */
static struct mapping *isolate(struct space *space, tracee_address start, tracee_address end) {
    split_at(space, end);
    return split_at(space, start);
}

bool space_has_code(const struct space *space, tracee_address start, tracee_address end) {
    space_each_in (mapping, space, start, end)
        if (mapping->protection & PROT_EXEC)
            return true;
    return false;
}

tracee_address space_split_outside(const struct space *space, tracee_address start,
                                   tracee_address end, const struct mapping **outside) {
    *outside = NULL;
    space_each_in (mapping, space, start, end) {
        if (!mapping->object || !mapping->object->is_outside)
            continue;
        if (mapping->start > start)
            return mapping->start;
        *outside = mapping;
        return mapping->end < end ? mapping->end : end;
    }
    return end;
}

static void note_change(struct space *space, tracee_address start, tracee_address end) {
    if (space_has_code(space, start, end))
        vec_push(&space->changed_code, (struct range){start, end});
}

/* Returns the mapping above the gap that it leaves, or NULL. */
static struct mapping *unmap(struct space *space, tracee_address start, tracee_address end) {
    note_change(space, start, end);
    struct mapping *mapping = isolate(space, start, end);
    for (struct mapping *next; mapping && mapping->start < end; mapping = next) {
        next = mapping_set_next(mapping);
        erase(space, mapping);
    }
    return mapping;
}

/* Joins equal anonymous neighbours, or a heap would take a mapping for each step of its growth. */
static void merge_at(struct space *space, tracee_address address) {
    struct mapping *upper = mapping_set_above(&space->mappings, address);
    struct mapping *lower = upper ? mapping_set_previous(upper) : NULL;
    if (!lower || lower->end != upper->start || lower->object || upper->object || lower->shared ||
        upper->shared || lower->protection != upper->protection ||
        lower->grows_down != upper->grows_down || lower->not_inherited != upper->not_inherited ||
        lower->wiped_on_fork != upper->wiped_on_fork)
        return;
    set_bounds(space, lower, lower->start, upper->end);
    erase(space, upper);
}

static void place(struct space *space, struct mapping mapping) {
    if (mapping.start >= mapping.end) /* As in a damaged trace. */
        return;
    insert(space, unmap(space, mapping.start, mapping.end), &mapping);
    merge_at(space, mapping.end);
    merge_at(space, mapping.start);
}

static void protect(struct space *space, tracee_address start, tracee_address end, int protection,
                    int withheld) {
    const struct mapping *lowest = space_find(space, start);
    if (lowest && (protection & PROT_GROWSDOWN))
        start = lowest->start;
    protection &= PROT_READ | PROT_WRITE | PROT_EXEC;
    note_change(space, start, end);
    each_mutable (mapping, isolate(space, start, end), end) {
        mapping->protection = protection;
        mapping->withheld = withheld;
        if (withheld && mapping->object)
            object_make_outside(mapping->object);
        mapping->altered |= (protection & PROT_WRITE) != 0;
    }
    merge_at(space, end);
    merge_at(space, start);
}

static void advise(struct space *space, tracee_address start, tracee_address end, int advice) {
    bool is_on_inheriting = advice == MADV_DONTFORK || advice == MADV_DOFORK;
    if (!is_on_inheriting && advice != MADV_WIPEONFORK && advice != MADV_KEEPONFORK) {
        note_change(space, start, end);
        return;
    }
    each_mutable (mapping, isolate(space, start, end), end) {
        *(is_on_inheriting ? &mapping->not_inherited : &mapping->wiped_on_fork) =
            advice == MADV_DONTFORK || advice == MADV_WIPEONFORK;
    }
    merge_at(space, end);
    merge_at(space, start);
}

void space_rebind(struct space *space, tracee_address start, tracee_address end,
                  struct object *object) {
    note_change(space, start, end);
    each_mutable (mapping, isolate(space, start, end), end) {
        end_view(mapping);
        mapping->object = object;
        begin_view(space, mapping);
    }
}

static void remap(struct space *space, const struct tracefmt_effect *effect) {
    uint64_t from = effect->remap.address, length = effect->remap.length;
    uint64_t to = effect->remap.new_address, new_length = effect->remap.new_length;
    /* The range may span several mappings. The last one takes any growth. */
    VEC(struct mapping) moved = {0};
    uint64_t done = 0;
    for (const struct mapping *old; done < new_length && (old = space_find(space, from + done));) {
        struct mapping piece = *old;
        piece.offset += from + done - old->start;
        piece.start = to + done;
        done = old->end - from >= length || old->end - from > new_length ? new_length
                                                                         : old->end - from;
        piece.end = to + done;
        vec_push(&moved, piece);
    }
    if (effect->remap.flags & TRACEFMT_REMAP_KEEP_OLD)
        note_change(space, from, from + length);
    else
        unmap(space, from, from + length);
    vec_each (piece, &moved)
        place(space, *piece);
    vec_free(&moved);
}

/* Writable code is checked as it runs, so only a write by force needs noting. */
static void follow_write(struct space *space, tracee_address start, tracee_address end) {
    each_mutable (mapping, mapping_set_above(&space->mappings, start), end) {
        if (!(mapping->protection & PROT_WRITE)) {
            mapping->altered = true;
            note_change(space, start, end);
        }
    }
}

void space_apply(struct space *space, const struct tracefmt_effect *effect, struct object *object) {
    static _Atomic uint64_t last_origin;
    tracee_address start = effect->range.address, end = start + effect->range.length;
    switch (effect->kind) {
    case TRACEFMT_EFFECT_MAP:
        place(space, (struct mapping){
                         .start = start,
                         .end = end,
                         .offset = effect->map.offset,
                         .object = object,
                         .origin = ++last_origin,
                         .origin_bytes = effect->map.length,
                         .protection = (int)effect->map.protection,
                         .shared = effect->map.flags & TRACEFMT_MAP_SHARED,
                         .grows_down = effect->map.flags & TRACEFMT_MAP_GROWS_DOWN,
                         .altered = effect->map.protection & PROT_WRITE,
                     });
        break;
    case TRACEFMT_EFFECT_UNMAP:
        unmap(space, start, end);
        break;
    case TRACEFMT_EFFECT_PROTECT:
        protect(space, start, end, (int)effect->protect.value, (int)effect->protect.withheld);
        break;
    case TRACEFMT_EFFECT_ADVISE:
        advise(space, start, end, (int)effect->range.value);
        break;
    case TRACEFMT_EFFECT_REMAP:
        remap(space, effect);
        break;
    case TRACEFMT_EFFECT_WRITE:
        follow_write(space, start, start + effect->size + effect->rest.size);
        break;
    case TRACEFMT_EFFECT_STACK_LIMIT:
        space->stack_limit = effect->range.length;
        break;
    default:
        break;
    }
}
