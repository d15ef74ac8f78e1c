#include "tracee/space.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/debug.h"
#include "tracee/layout.h"

struct space *space_create(void) {
    struct space *space = alloc_zeroed(sizeof *space);
    space->users = 1;
    space->memory_fd = -1;
    return space;
}

static void insert(struct space *space, size_t index, struct mapping mapping) {
    *vec_make_room(&space->mappings, index, 1) = mapping;
    if (mapping.object)
        mapping.object->views++;
}

static void erase(struct space *space, size_t first, size_t last) {
    for (size_t i = first; i < last; i++)
        if (space->mappings.items[i].object)
            space->mappings.items[i].object->views--;
    vec_remove(&space->mappings, first, last - first);
}

static struct space *copy(const struct space *parent, bool whole) {
    struct space *space = space_create();
    vec_each (mapping, &parent->mappings) {
        if (whole || !mapping->not_inherited)
            insert(space, space->mappings.count, *mapping);
        else if (mapping->protection & PROT_EXEC)
            vec_push(&space->changed_code, (struct range){mapping->start, mapping->end});
    }
    vec_each (range, &parent->changed_code)
        vec_push(&space->changed_code, *range);
    space->buffer = parent->buffer;
    space->break_end = parent->break_end;
    space->stack_limit = parent->stack_limit;
    space->layout = parent->layout;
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

void space_release(struct space *space) {
    ASSERT(!space || space->users > 0);
    if (!space || --space->users > 0)
        return;
    if (space->release_buffer)
        space->release_buffer(space->buffer);
    if (space->aio)
        space->free_aio(space->aio);
    if (space->engine_state)
        space->free_engine_state(space->engine_state);
    release_descriptor(&space->memory_fd);
    erase(space, 0, space->mappings.count);
    vec_free(&space->mappings);
    vec_free(&space->changed_code);
    vec_free(&space->call_scratch);
    free(space->windows);
    free(space->point_slots);
    free(space);
}

/* The index of the first mapping that ends above `address`. */
static size_t first_above(const struct space *space, tracee_address address) {
    return vec_count_leading(item, &space->mappings, item->end <= address);
}

uint64_t space_stack_reach(const struct space *space) {
    enum { MOST_GROWTH = 1 << 30 };
    return space->stack_limit < MOST_GROWTH ? space->stack_limit : MOST_GROWTH;
}

const struct mapping *space_find(struct space *space, tracee_address address) {
    size_t index = first_above(space, address);
    if (index == space->mappings.count)
        return NULL;
    struct mapping *mapping = &space->mappings.items[index];
    /* A stack grows with no system call, so the model catches up when asked. */
    if (address < mapping->start && mapping->grows_down &&
        mapping->end - address <= space_stack_reach(space))
        mapping->start = page_floor(address);
    return address >= mapping->start ? mapping : NULL;
}

bool space_is_free(const struct space *space, tracee_address start, tracee_address end) {
    size_t index = first_above(space, start);
    return index == space->mappings.count || space->mappings.items[index].start >= end;
}

/* Finds a mapping or a reserved range that overlaps the `length` bytes at `start`. */
static bool find_obstacle(const struct space *space, tracee_address start, uint64_t length,
                          struct range *obstacle) {
    if (layout_find_reserved(&space->layout, start, start + length, obstacle))
        return true;
    if (space_is_free(space, start, start + length))
        return false;
    const struct mapping *mapping = &space->mappings.items[first_above(space, start)];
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

/* Makes `address` a boundary, and returns the index of the first mapping at or above it. */
static size_t split_at(struct space *space, tracee_address address) {
    size_t index = first_above(space, address);
    if (index == space->mappings.count || space->mappings.items[index].start >= address)
        return index;
    struct mapping upper = space->mappings.items[index];
    upper.offset += address - upper.start;
    upper.start = space->mappings.items[index].end = address;
    insert(space, index + 1, upper);
    return index + 1;
}

bool space_has_code(const struct space *space, tracee_address start, tracee_address end) {
    for (size_t i = first_above(space, start);
         i < space->mappings.count && space->mappings.items[i].start < end; i++)
        if (space->mappings.items[i].protection & PROT_EXEC)
            return true;
    return false;
}

tracee_address space_split_outside(const struct space *space, tracee_address start,
                                   tracee_address end, const struct mapping **outside) {
    *outside = NULL;
    for (size_t i = first_above(space, start);
         i < space->mappings.count && space->mappings.items[i].start < end; i++) {
        const struct mapping *mapping = &space->mappings.items[i];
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

/* Returns the index of the gap that it leaves. */
static size_t unmap(struct space *space, tracee_address start, tracee_address end) {
    note_change(space, start, end);
    size_t first = split_at(space, start);
    erase(space, first, split_at(space, end));
    return first;
}

/* Joins equal anonymous neighbours, or a heap would take a mapping for each step of its growth. */
static void merge_with_previous(struct space *space, size_t index) {
    if (index == 0 || index >= space->mappings.count)
        return;
    struct mapping *upper = &space->mappings.items[index], *lower = upper - 1;
    if (lower->end != upper->start || lower->object || upper->object || lower->shared ||
        upper->shared || lower->protection != upper->protection ||
        lower->grows_down != upper->grows_down || lower->not_inherited != upper->not_inherited ||
        lower->wiped_on_fork != upper->wiped_on_fork)
        return;
    lower->end = upper->end;
    erase(space, index, index + 1);
}

static void place(struct space *space, struct mapping mapping) {
    size_t index = unmap(space, mapping.start, mapping.end);
    insert(space, index, mapping);
    merge_with_previous(space, index + 1);
    merge_with_previous(space, index);
}

static void protect(struct space *space, tracee_address start, tracee_address end, int protection,
                    int withheld) {
    const struct mapping *lowest = space_find(space, start);
    if (lowest && (protection & PROT_GROWSDOWN))
        start = lowest->start;
    protection &= PROT_READ | PROT_WRITE | PROT_EXEC;
    note_change(space, start, end);
    size_t first = split_at(space, start), last = split_at(space, end);
    for (size_t i = first; i < last; i++) {
        space->mappings.items[i].protection = protection;
        space->mappings.items[i].withheld = withheld;
        if (withheld && space->mappings.items[i].object)
            space->mappings.items[i].object->is_outside = true;
        space->mappings.items[i].altered |= (protection & PROT_WRITE) != 0;
    }
    merge_with_previous(space, last);
    merge_with_previous(space, first);
}

static void advise(struct space *space, tracee_address start, tracee_address end, int advice) {
    bool is_on_inheriting = advice == MADV_DONTFORK || advice == MADV_DOFORK;
    if (!is_on_inheriting && advice != MADV_WIPEONFORK && advice != MADV_KEEPONFORK) {
        note_change(space, start, end);
        return;
    }
    size_t first = split_at(space, start), last = split_at(space, end);
    for (size_t i = first; i < last; i++) {
        struct mapping *mapping = &space->mappings.items[i];
        *(is_on_inheriting ? &mapping->not_inherited : &mapping->wiped_on_fork) =
            advice == MADV_DONTFORK || advice == MADV_WIPEONFORK;
    }
    merge_with_previous(space, last);
    merge_with_previous(space, first);
}

void space_rebind(struct space *space, tracee_address start, tracee_address end,
                  struct object *object) {
    note_change(space, start, end);
    size_t first = split_at(space, start), last = split_at(space, end);
    for (size_t i = first; i < last; i++) {
        struct mapping *view = &space->mappings.items[i];
        view->object->views--;
        view->object = object;
        object->views++;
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
    for (size_t i = first_above(space, start); i < space->mappings.count; i++) {
        struct mapping *mapping = &space->mappings.items[i];
        if (mapping->start >= end)
            return;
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
