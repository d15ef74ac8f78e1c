#include "engine/own_code.h"

#include <sys/mman.h>

#include "tracee/layout.h"
#include "tracee/memory.h"

enum { PAGE_CHECKED = 1, PAGE_TRUSTED };

void own_code_free(struct own_code *code) {
    unit_destroy(code->unit);
    map_free(&code->pages);
}

void own_code_drop(struct own_code *code) {
    if (code->unit)
        unit_clear(code->unit);
    map_free(&code->pages);
    code->stale_blocks = 0;
}

bool own_code_can_change(const struct mapping *mapping) {
    return (mapping->protection & PROT_WRITE) || mapping->shared ||
           (mapping->object && mapping->object->is_mutable);
}

size_t own_code_read(struct own_code *code, struct task *task, tracee_address address, void *bytes,
                     size_t size) {
    int kind = own_code_can_change(space_find(task->space, address)) ? PAGE_CHECKED : PAGE_TRUSTED;
    for (tracee_address page = page_floor(address); page < address + size; page += PAGE_BYTES)
        if (map_get(&code->pages, page) != PAGE_TRUSTED)
            map_put(&code->pages, page, kind);
    return memory_read(task, address, bytes, size);
}

/* Code that checks itself, or that a seal checks, stays good for as long as it can be executed. */
static bool is_spoilt(struct space *space, tracee_address page, uint64_t kind) {
    return kind == PAGE_TRUSTED ||
           (kind == PAGE_CHECKED && space_extent(space, page, page + 1, PROT_EXEC) == page);
}

/* Goes through the change's pages or the code's, whichever are fewer. */
static bool spoils(const struct map *pages, struct space *space, struct range change) {
    tracee_address first = page_floor(change.start);
    if ((change.end - first) / PAGE_BYTES < pages->capacity) {
        for (tracee_address page = first; page < change.end; page += PAGE_BYTES)
            if (is_spoilt(space, page, map_get(pages, page)))
                return true;
        return false;
    }
    for (size_t i = 0; i < pages->capacity; i++) {
        const struct map_slot *slot = &pages->slots[i];
        if (slot->key >= first && slot->key < change.end &&
            is_spoilt(space, slot->key, slot->value))
            return true;
    }
    return false;
}

void own_code_follow_change(struct own_code *code, struct space *space, struct range change) {
    if (spoils(&code->pages, space, change))
        own_code_drop(code);
}

void own_code_note_stale(struct own_code *code) {
    enum { ALWAYS_TOLERATED = 64, SPOTS_FOR_EACH_MORE = 16 };
    if (code->unit &&
        ++code->stale_blocks > ALWAYS_TOLERATED + code->unit->spots.count / SPOTS_FOR_EACH_MORE)
        own_code_drop(code);
}
