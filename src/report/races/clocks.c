#include "report/races/clocks.h"

#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"

/* Up to here a thread gets a new slot rather than one whose tenant it has not heard the last of. */
enum { PLENTY_OF_SLOTS = 128 };

static void widen(struct vector_clock *clock, size_t count) {
    if (count <= clock->of.count)
        return;
    size_t added = count - clock->of.count;
    memset(vec_extend(&clock->of, added), 0, added * sizeof(uint64_t));
}

void clock_join(struct vector_clock *clock, const struct vector_clock *other) {
    widen(clock, other->of.count);
    for (size_t i = 0; i < other->of.count; i++)
        clock->of.items[i] = MAX(clock->of.items[i], other->of.items[i]);
}

void clock_learn(struct vector_clock *clock, const struct actor *actor, uint64_t time) {
    widen(clock, actor->slot + 1);
    uint64_t own = MAX(clock->of.items[actor->slot], time);
    clock_join(clock, &actor->known);
    clock->of.items[actor->slot] = own;
}

static size_t choose_slot(const struct slots *slots, const struct actor *parent) {
    const struct actor *oldest = NULL;
    vec_each (each, &slots->tenants) {
        const struct actor *tenant = *each;
        if (tenant->has_ended && parent && actor_is_after(parent, tenant->slot, tenant->now))
            return tenant->slot;
        if (tenant->has_ended && (!oldest || tenant->birth_event < oldest->birth_event))
            oldest = tenant;
    }
    return oldest && slots->tenants.count >= PLENTY_OF_SLOTS ? oldest->slot : slots->tenants.count;
}

struct actor *slots_add(struct slots *slots, struct actor *parent) {
    size_t slot = choose_slot(slots, parent);
    if (slot >= 1 << SLOT_BITS)
        return NULL;
    if (slot == slots->tenants.count)
        vec_push(&slots->tenants, NULL);
    struct actor *earlier = slots->tenants.items[slot], *actor = alloc_zeroed(sizeof *actor);
    actor->slot = slot;
    actor->earlier = earlier;
    actor->now = actor->first_time = ((earlier ? earlier->now >> TIME_TICK_SHIFT : 0) + 1)
                                     << TIME_TICK_SHIFT;
    if (earlier) {
        actor->known = earlier->known;
        earlier->known = (struct vector_clock){0};
    }
    if (parent)
        actor_release(parent, &actor->known);
    return slots->tenants.items[slot] = actor;
}

const struct actor *slots_find(const struct slots *slots, unsigned slot, uint64_t time) {
    const struct actor *actor = slots->tenants.items[slot];
    while (actor->first_time > time)
        actor = actor->earlier;
    return actor;
}

void slots_free(struct slots *slots) {
    vec_each (tenant, &slots->tenants) {
        for (struct actor *actor = *tenant, *earlier; actor; actor = earlier) {
            earlier = actor->earlier;
            vec_free(&actor->known.of);
            free(actor);
        }
    }
    vec_free(&slots->tenants);
}
