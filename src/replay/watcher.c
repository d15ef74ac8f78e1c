/* The effects of an event, and other processes, change memory behind the CPU's back. */
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "replay/cursor.h"
#include "tracee/memory.h"

static struct task *find_chosen_task(const struct cursor *cursor) {
    const struct replayed_thread *thread =
        cursor_is_chosen(cursor, cursor->thread)
            ? cursor->thread
            : threads_first_of(&cursor->replayer, cursor->process);
    return thread ? thread->task : NULL;
}

const struct watchpoint *watcher_find_write(const struct cursor *cursor, struct range *touched) {
    const struct tracefmt_event *event = cursor->event;
    for (size_t i = 0; cursor->traps->watchpoints.count > 0 && i < event->effect_count; i++) {
        const struct tracefmt_effect *effect = &event->effects[i];
        if (effect->kind != TRACEFMT_EFFECT_WRITE)
            continue;
        uint64_t start = effect->write.address, size = effect->size + effect->rest.size;
        const struct watchpoint *watchpoint = traps_find_watchpoint(cursor->traps, start, size);
        const struct replayed_thread *owner =
            effect->write.task ? map_get_pointer(&cursor->replayer.threads, effect->write.task)
                               : cursor->thread;
        if (!watchpoint || !cursor_is_chosen(cursor, owner))
            continue;
        *touched = (struct range){MAX(start, watchpoint->address),
                                  MIN(start + size, watchpoint->address + watchpoint->length)};
        return watchpoint;
    }
    return NULL;
}

/* Memory that is not there counts as zeros, but taking a place over from reprise is a change. */
static uint64_t hash_watched(struct task *task, const struct watchpoint *watchpoint) {
    static const uint8_t zeros[PAGE_BYTES];
    tracee_address start = watchpoint->address, end = start + watchpoint->length;
    uint64_t hash = space_is_reserved(task->space, start, end), size;
    space_each_in (mapping, task->space, start, end) {
        for (tracee_address at = MAX(start, mapping->start); at < MIN(end, mapping->end);
             at += size) {
            uint8_t bytes[PAGE_BYTES];
            size = MIN(page_floor(at) + PAGE_BYTES, end) - at;
            if (memory_read(task, at, bytes, size) == size && memcmp(bytes, zeros, size) != 0)
                hash += XXH3_64bits_withSeed(bytes, size, at);
        }
    }
    return hash;
}

static bool is_shared(struct space *space, const struct watchpoint *watchpoint) {
    space_each_in (mapping, space, watchpoint->address, watchpoint->address + watchpoint->length)
        if (mapping->object && mapping->object->is_mutable)
            return true;
    return false;
}

static bool remaps_watched(const struct traps *traps, const struct tracefmt_effect *effect) {
    return effect_changes_mappings(effect) &&
           (traps_find_watchpoint(traps, effect->range.address, effect->range.length) ||
            (effect->kind == TRACEFMT_EFFECT_REMAP &&
             traps_find_watchpoint(traps, effect->remap.new_address, effect->remap.new_length)));
}

/* What an event writes directly is known without looking. */
static bool may_change_unseen(const struct cursor *cursor, struct task *chosen) {
    if (!cursor->moment.arrived && cursor_is_chosen(cursor, cursor->thread))
        return false;
    vec_each (watchpoint, &cursor->traps->watchpoints)
        if (is_shared(chosen->space, watchpoint))
            return true;
    if (!cursor_is_chosen(cursor, cursor->thread))
        return cursor->thread && cursor->thread->task->space == chosen->space;
    for (size_t i = 0; i < cursor->event->effect_count; i++)
        if (remaps_watched(cursor->traps, &cursor->event->effects[i]))
            return true;
    return false;
}

void watcher_begin(struct watcher *watcher, const struct cursor *cursor) {
    struct task *task = cursor->traps->watchpoints.count > 0 ? find_chosen_task(cursor) : NULL;
    *watcher = (struct watcher){0};
    if (task && may_change_unseen(cursor, task))
        vec_each (watchpoint, &cursor->traps->watchpoints)
            vec_push(&watcher->hashes, hash_watched(task, watchpoint));
}

const struct watchpoint *watcher_end(const struct watcher *watcher, const struct cursor *cursor) {
    struct task *task = watcher->hashes.count > 0 ? find_chosen_task(cursor) : NULL;
    for (size_t i = 0; task && i < watcher->hashes.count; i++)
        if (hash_watched(task, &cursor->traps->watchpoints.items[i]) != watcher->hashes.items[i])
            return &cursor->traps->watchpoints.items[i];
    return NULL;
}
