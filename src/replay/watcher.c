/* The effects of an event, and other processes, change memory behind the CPU's back. */
#include <string.h>

#include "replay/cursor.h"
#include "tracee/memory.h"

static struct task *find_chosen_task(const struct cursor *cursor) {
    const struct replayed_thread *thread =
        cursor_is_chosen(cursor, cursor->thread)
            ? cursor->thread
            : threads_first_of(&cursor->replayer, cursor->process);
    return thread ? thread->task : NULL;
}

const struct watchpoint *watcher_find_write(const struct cursor *cursor) {
    const struct tracefmt_event *event = cursor->event;
    for (size_t i = 0; cursor->traps->watchpoints.count > 0 && i < event->effect_count; i++) {
        const struct tracefmt_effect *effect = &event->effects[i];
        if (effect->kind != TRACEFMT_EFFECT_WRITE)
            continue;
        const struct watchpoint *watchpoint = traps_find_watchpoint(
            cursor->traps, effect->write.address, effect->size + effect->rest.size);
        const struct replayed_thread *owner =
            effect->write.task ? map_get_pointer(&cursor->replayer.threads, effect->write.task)
                               : cursor->thread;
        if (watchpoint && cursor_is_chosen(cursor, owner))
            return watchpoint;
    }
    return NULL;
}

/* Memory that is not there counts as zeros. */
static bool read_slots(const struct cursor *cursor, struct watchpoint slots[DEBUG_SLOTS],
                       struct watcher *watcher) {
    *watcher = (struct watcher){0};
    struct task *task = find_chosen_task(cursor);
    if (!task)
        return false;
    traps_fill_slots(cursor->traps, slots);
    for (int i = 0; i < DEBUG_SLOTS; i++)
        memory_read(task, slots[i].address, watcher->bytes[i], slots[i].length);
    return true;
}

static bool is_shared(struct space *space, const struct watchpoint *watchpoint) {
    const struct mapping *mapping = space_find(space, watchpoint->address);
    return mapping && mapping->object && mapping->object->is_mutable;
}

/* What an event writes directly is known without looking. */
static bool may_change_unseen(const struct cursor *cursor) {
    struct task *chosen = cursor->traps->watchpoints.count > 0 ? find_chosen_task(cursor) : NULL;
    if (!chosen || (!cursor->moment.arrived && cursor_is_chosen(cursor, cursor->thread)))
        return false;
    vec_each (watchpoint, &cursor->traps->watchpoints)
        if (is_shared(chosen->space, watchpoint))
            return true;
    if (!cursor_is_chosen(cursor, cursor->thread))
        return cursor->thread && cursor->thread->task->space == chosen->space;
    for (size_t i = 0; i < cursor->event->effect_count; i++)
        if (effect_changes_mappings(&cursor->event->effects[i]))
            return true;
    return false;
}

void watcher_begin(struct watcher *watcher, const struct cursor *cursor) {
    struct watchpoint slots[DEBUG_SLOTS];
    watcher->is_active = may_change_unseen(cursor) && read_slots(cursor, slots, watcher);
}

const struct watchpoint *watcher_end(const struct watcher *watcher, const struct cursor *cursor) {
    struct watchpoint slots[DEBUG_SLOTS];
    struct watcher now;
    if (!watcher->is_active || !read_slots(cursor, slots, &now))
        return NULL;
    for (int i = 0; i < DEBUG_SLOTS; i++)
        if (memcmp(watcher->bytes[i], now.bytes[i], sizeof now.bytes[i]) != 0)
            return traps_find_watchpoint(cursor->traps, slots[i].address, slots[i].length);
    return NULL;
}
