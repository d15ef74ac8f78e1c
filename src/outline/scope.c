#include "outline/scope.h"

#include <sys/param.h>

#include "syscall/effects.h"

static struct scope_part *find_part(const struct scope *scope, const struct family *family) {
    if (scope->by_family.count)
        return map_get_pointer(&scope->by_family, (uintptr_t)family);
    vec_each (part, &scope->parts)
        if (part->family == family)
            return part;
    return NULL;
}

void scope_add(struct scope *scope, const struct family *family, uint64_t last_event) {
    struct scope_part *part;
    while (!(part = find_part(scope, family))) {
        vec_push(&scope->parts, {family, last_event});
        if (!family->eldest->parent)
            return;
        last_event = family->eldest->first_event;
        family = family->eldest->parent->family;
    }
    part->last_event = MAX(part->last_event, last_event);
}

static int compare_ranges(const void *left, const void *right) {
    const struct event_range *one = left, *other = right;
    return (one->first > other->first) - (one->first < other->first);
}

void scope_settle(struct scope *scope) {
    vec_each (part, &scope->parts) {
        map_put_pointer(&scope->by_family, (uintptr_t)part->family, part);
        map_put(&scope->by_last_event, part->last_event, true);
        vec_each (range, &part->family->ranges)
            if (range->first <= part->last_event)
                vec_push(&scope->ranges, {range->first, MIN(range->last, part->last_event)});
    }
    vec_sort(&scope->ranges, compare_ranges);
    for (size_t i = 1; i < scope->ranges.count; i++) /* Then the ends are in order too. */
        scope->ranges.items[i].last =
            MAX(scope->ranges.items[i].last, scope->ranges.items[i - 1].last);
}

void scope_free(struct scope *scope) {
    map_free(&scope->by_family);
    map_free(&scope->by_last_event);
    vec_free(&scope->ranges);
    vec_free(&scope->parts);
}

bool scope_has_family(const struct scope *scope, const struct family *family, uint64_t event) {
    const struct scope_part *part = find_part(scope, family);
    return !scope->outline || (part && event <= part->last_event);
}

/* For the space that the thread is in once the effects of event `done` are. */
static bool has_space_of(const struct scope *scope, uint64_t id, uint64_t done, uint64_t event) {
    const struct outline_thread *thread = outline_thread_at(scope->outline, id, event);
    return thread && scope_has_family(scope, outline_thread_space(thread, done)->family, event);
}

bool scope_has_thread(const struct scope *scope, uint64_t id, uint64_t event) {
    return !scope->outline || has_space_of(scope, id, event - 1, event);
}

static bool has_object(const struct scope *scope, uint64_t id, uint64_t event) {
    const struct outline_object *object = images_object(&scope->outline->images, id);
    return object && scope_has_family(scope, object->family, event);
}

/* For an effect on the event's own thread. */
static bool has_own_effect(const struct scope *scope, const struct tracefmt_event *event,
                           const struct tracefmt_effect *effect) {
    const struct outline_thread *thread =
        outline_thread_at(scope->outline, event->task, event->number);
    if (!thread)
        return false;
    const struct outline_space *space = outline_process_space(thread->process, event->number);
    const struct tracefmt_effect *image =
        space->first_event == event->number ? effect_find(event, TRACEFMT_EFFECT_IMAGE) : NULL;
    if (!image || effect < image)
        space = outline_thread_space(thread, event->number - 1);
    return scope_has_family(scope, space->family, event->number);
}

bool scope_has_effect(const struct scope *scope, const struct tracefmt_event *event,
                      const struct tracefmt_effect *effect) {
    if (!scope->outline)
        return true;
    switch (effect->kind) {
    case TRACEFMT_EFFECT_OBJECT:
        return has_object(scope, effect->object.id, event->number);
    case TRACEFMT_EFFECT_OBJECT_WRITE:
    case TRACEFMT_EFFECT_OBJECT_RESIZE:
    case TRACEFMT_EFFECT_OBJECT_CLEAR:
    case TRACEFMT_EFFECT_OBJECT_DROP:
        return has_object(scope, effect->change.object, event->number);
    case TRACEFMT_EFFECT_SPAWN:
        return has_space_of(scope, effect->spawn.task, event->number, event->number);
    case TRACEFMT_EFFECT_REBIND:
        return scope_has_thread(scope, effect->rebind.task, event->number);
    case TRACEFMT_EFFECT_WRITE:
        return effect->write.task ? scope_has_thread(scope, effect->write.task, event->number)
                                  : has_own_effect(scope, event, effect);
    default:
        return has_own_effect(scope, event, effect);
    }
}

bool scope_has_event(const struct scope *scope, const struct tracefmt_event *event) {
    bool has_any = scope_has_thread(scope, event->task, event->number);
    for (size_t i = 0; !has_any && i < event->effect_count; i++)
        has_any = scope_has_effect(scope, event, &event->effects[i]);
    return has_any;
}

uint64_t scope_next_event(const struct scope *scope, uint64_t event) {
    if (scope->by_family.count) {
        size_t index = vec_count_leading(range, &scope->ranges, range->last < event);
        return index < scope->ranges.count ? MAX(event, scope->ranges.items[index].first) : 0;
    }
    uint64_t first = scope->outline ? 0 : event;
    vec_each (part, &scope->parts) {
        uint64_t next = event <= part->last_event ? family_next_event(part->family, event) : 0;
        if (next && next <= part->last_event && (!first || next < first))
            first = next;
    }
    return first;
}

bool scope_shrinks_after(const struct scope *scope, uint64_t event) {
    if (scope->by_family.count)
        return map_get(&scope->by_last_event, event);
    vec_each (part, &scope->parts)
        if (part->last_event == event)
            return true;
    return false;
}
