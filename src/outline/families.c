#include "outline/families.h"

#include <sys/param.h>

#include "base/alloc.h"
#include "tracee/space.h"

/* To read past this many events takes microseconds. */
enum { FIRST_BRIDGE = 256, MOST_RANGES = 64 };

/* ---- Ranges of events ---- */

static void bridge_gaps(struct family *family) {
    struct event_range *kept = family->ranges.items;
    vec_each (range, &family->ranges)
        if (range->first > kept->last && range->first - kept->last > family->widest_bridge)
            *++kept = *range;
        else
            kept->last = MAX(kept->last, range->last);
    family->ranges.count = kept - family->ranges.items + 1;
}

static void add_range(struct family *family, struct event_range added) {
    size_t index = vec_count_leading(range, &family->ranges, range->first <= added.first);
    *vec_make_room(&family->ranges, index, 1) = added;
}

static void tidy_ranges(struct family *family) {
    bridge_gaps(family);
    while (family->ranges.count > MOST_RANGES) {
        family->widest_bridge += family->widest_bridge / 4 + 1;
        bridge_gaps(family);
    }
}

void family_open_range(struct family *family, uint64_t event) {
    add_range(family, (struct event_range){event, event});
    tidy_ranges(family);
}

/* ---- Joining ---- */

static void add_space(struct family *family, struct outline_space *space) {
    space->family = family;
    space->next = family->spaces;
    family->spaces = space;
    family->members++;
}

void family_add_object(struct family *family, struct outline_object *object) {
    object->family = family;
    object->next = family->objects;
    family->objects = object;
    family->members++;
}

static void free_family(struct family *family) {
    vec_free(&family->ranges);
    free(family);
}

/* The smaller one's members move, so that none moves often. */
static void merge(struct family *one, struct family *other) {
    struct family *kept = one->members < other->members ? other : one;
    struct family *gone = kept == one ? other : one;
    for (struct outline_space *space; (space = gone->spaces); add_space(kept, space))
        gone->spaces = space->next;
    for (struct outline_object *object; (object = gone->objects); family_add_object(kept, object))
        gone->objects = object->next;
    if (gone->eldest->index < kept->eldest->index)
        kept->eldest = gone->eldest;
    vec_each (range, &gone->ranges)
        add_range(kept, *range);
    tidy_ranges(kept);
    free_family(gone);
}

/* Only the eldest space may be a fork from outside, and then nothing else may be a root. So any
 * fork that would be a second root brings its parent's family, the younger fork first. */
static void join(const struct outline_space *one, const struct outline_space *other) {
    if (one->family == other->family)
        return;
    // NOLINTBEGIN(clang-analyzer-unix.Malloc): no space is left in a family that merge has freed.
    const struct outline_space *roots[] = {one->family->eldest, other->family->eldest};
    merge(one->family, other->family);
    while (roots[0]->parent || roots[1]->parent) {
        bool is_second =
            !roots[0]->parent || (roots[1]->parent && roots[1]->index > roots[0]->index);
        const struct outline_space *parent = roots[is_second]->parent;
        if (parent->family == one->family)
            return;
        roots[is_second] = parent->family->eldest;
        merge(one->family, parent->family);
    }
    // NOLINTEND(clang-analyzer-unix.Malloc)
}

/* An object that nothing has mapped yet may be older than the fork that the family starts from. */
static void adopt(const struct outline_space *space, struct outline_object *object) {
    for (const struct outline_space *root;
         (root = space->family->eldest)->parent && root->first_event > object->first_event;)
        join(root, root->parent);
    family_add_object(space->family, object);
    add_range(space->family,
              (struct event_range){object->first_event, family_last_event(space->family)});
    tidy_ranges(space->family);
}

/* ---- Births and deaths ---- */

static struct space *inherit_shared(const struct outline_space *parent) {
    struct space *shared = parent->shared ? space_inherit(parent->shared, false) : NULL;
    if (shared && shared->mappings.count)
        return shared;
    space_release(shared);
    return NULL;
}

struct outline_space *families_restore_space(struct families *families, struct family *family) {
    struct outline_space *space = alloc_zeroed(sizeof *space);
    space->index = families->spaces.count;
    struct family founded = {space, .widest_bridge = FIRST_BRIDGE};
    add_space(family ?: alloc_copy(&founded, sizeof founded), space);
    return vec_push(&families->spaces, space);
}

struct outline_space *families_add_space(struct families *families,
                                         const struct outline_space *parent, uint64_t event) {
    struct space *shared = parent ? inherit_shared(parent) : NULL;
    struct outline_space *space = families_restore_space(families, shared ? parent->family : NULL);
    space->first_event = event;
    space->parent = parent;
    space->shared = shared;
    if (!shared)
        family_open_range(space->family, event);
    return space;
}

void families_leave_space(struct outline_space *space, uint64_t event) {
    family_touch(space->family, event);
    if (--space->users > 0)
        return;
    space->last_event = event;
    space_release(space->shared);
    space->shared = NULL;
}

void families_free(struct families *families) {
    /* A family goes with its eldest space, which comes last. */
    for (size_t i = families->spaces.count; i-- > 0;) {
        struct outline_space *space = families->spaces.items[i];
        if (space->family->eldest == space)
            free_family(space->family);
        space_release(space->shared);
        free(space);
    }
    vec_free(&families->spaces);
}

/* ---- Mappings ---- */

static void change_shared(struct outline_space *space, enum tracefmt_effect_kind kind,
                          uint64_t start, uint64_t length, uint64_t advice) {
    if (kind == TRACEFMT_EFFECT_MAP && !space->shared)
        space->shared = space_create();
    if (space->shared && start + length > start)
        space_apply(space->shared,
                    &(struct tracefmt_effect){kind, .range = {start, length, advice}}, NULL);
}

static void set_shared(struct outline_space *space, uint64_t start, uint64_t length, bool is) {
    change_shared(space, is ? TRACEFMT_EFFECT_MAP : TRACEFMT_EFFECT_UNMAP, start, length, 0);
}

void families_restore_shared(struct outline_space *space, uint64_t start, uint64_t length,
                             int advice) {
    set_shared(space, start, length, true);
    change_shared(space, TRACEFMT_EFFECT_ADVISE, start, length, advice);
}

/* If any of it was shared, all of it counts as that. A length of 0 makes a second view. */
static void follow_remap(struct outline_space *space, const struct tracefmt_effect *effect) {
    uint64_t from = effect->remap.address, length = effect->remap.length;
    bool is_shared = space->shared && !space_is_free(space->shared, from, from + MAX(length, 1));
    if (!(effect->remap.flags & TRACEFMT_REMAP_KEEP_OLD))
        set_shared(space, from, length, false);
    set_shared(space, effect->remap.new_address, effect->remap.new_length, is_shared);
}

/* Even a private view of a mutable object shows what others store in it. */
void families_follow_mapping(struct outline_space *space, const struct tracefmt_effect *effect,
                             struct outline_object *object) {
    uint64_t start = effect->range.address, length = effect->range.length;
    bool is_shared =
        object ? object->flags & TRACEFMT_OBJECT_MUTABLE
               : effect->kind == TRACEFMT_EFFECT_MAP && (effect->map.flags & TRACEFMT_MAP_SHARED);
    if (effect->kind == TRACEFMT_EFFECT_REMAP)
        follow_remap(space, effect);
    else if (effect->kind == TRACEFMT_EFFECT_ADVISE)
        change_shared(space, effect->kind, start, length, effect->range.value);
    else
        set_shared(space, start, length, is_shared);
    if (object && object->family)
        join(space, object->family->eldest);
    else if (object && is_shared)
        adopt(space, object);
}

/* ---- Questions ---- */

static int compare_spaces(const void *left, const void *right) {
    const struct outline_space *const *one = left, *const *other = right;
    return ((*one)->index > (*other)->index) - ((*one)->index < (*other)->index);
}

static int compare_objects(const void *left, const void *right) {
    const struct outline_object *const *one = left, *const *other = right;
    return ((*one)->index > (*other)->index) - ((*one)->index < (*other)->index);
}

struct family_members family_members_at(const struct family *family, uint64_t event) {
    struct family_members members = {0};
    for (const struct outline_space *space = family->spaces; space; space = space->next)
        if (family_space_is_alive(space, event))
            vec_push(&members.spaces, space);
    for (const struct outline_object *object = family->objects; object; object = object->next)
        if (object_is_alive(object, event))
            vec_push(&members.objects, object);
    vec_sort(&members.spaces, compare_spaces);
    vec_sort(&members.objects, compare_objects);
    return members;
}

void family_members_free(struct family_members *members) {
    vec_free(&members->spaces);
    vec_free(&members->objects);
}

uint64_t family_next_event(const struct family *family, uint64_t event) {
    size_t index = vec_count_leading(range, &family->ranges, range->last < event);
    return index < family->ranges.count ? MAX(event, family->ranges.items[index].first) : 0;
}
