/* Keeps the table that tells the runtime which files need the supervisor, and which it can map. */
#include <string.h>

#include "base/alloc.h"
#include "engine/backend.h"
#include "engine/buffer.h"

/* The slots must stay where tracees see them, so the map is never left to grow by itself. */
static bool make_room(struct runtime *runtime) {
    struct map *marks = &runtime->commons->marks;
    size_t capacity = marks->capacity, bytes = capacity * sizeof *marks->slots;
    if (!map_is_full(marks) || capacity == MARK_SLOTS)
        return !map_is_full(marks);
    AUTO_FREE struct map_slot *old = alloc_copy(marks->slots, bytes);
    *marks = (struct map){memset(marks->slots, 0, bytes), 0, 2 * capacity};
    runtime->shared->mark_slots = marks->capacity;
    for (size_t i = 0; i < capacity; i++)
        if (old[i].value)
            map_put(marks, old[i].key, old[i].value);
    return true;
}

void shortcut_mark_file(struct engine *engine, dev_t device, ino_t inode, int64_t change) {
    struct runtime *runtime = engine->runtime;
    if (!runtime || runtime->shared->common_marks)
        return;
    uint32_t key = file_key(device, inode);
    uint64_t marks = map_get(&runtime->commons->marks, key) + change;
    runtime->shared->watches_openings |= change == MARK_WATCHED;
    runtime->shared->mark_changes++;
    map_remove(&runtime->commons->marks, key);
    if (marks && make_room(runtime)) {
        map_put(&runtime->commons->marks, key, marks);
    } else if (marks) {
        runtime->shared->common_marks = MARK_GUARDED | MARK_WATCHED;
        runtime->shared->watches_openings = true;
    }
    runtime->shared->mark_changes++;
}

void shortcut_stop_reads(struct engine *engine, dev_t device, ino_t inode) {
    unsigned bit = file_key(device, inode) % EDITED_BITS;
    if (engine->runtime)
        engine->runtime->shared->edited[bit / 8] |= 1 << bit % 8;
}

static void empty_place(struct engine *engine, unsigned place) {
    struct known_file *file = &engine->runtime->files->known[place];
    if (file->object)
        shortcut_mark_file(engine, file->device, file->inode, place * -MARK_KNOWN);
    file->object = 0;
}

void shortcut_know_file(struct engine *engine, const struct known_file *file) {
    struct runtime *runtime = engine->runtime;
    if (!runtime)
        return;
    unsigned place =
        map_get(&runtime->commons->marks, file_key(file->device, file->inode)) / MARK_KNOWN;
    if (!place && file->object)
        place = runtime->commons->last_known = runtime->commons->last_known % (KNOWN_FILES - 1) + 1;
    empty_place(engine, place);
    if (!file->object)
        return;
    runtime->files->known[place] = *file;
    shortcut_mark_file(engine, file->device, file->inode, place * MARK_KNOWN);
}
