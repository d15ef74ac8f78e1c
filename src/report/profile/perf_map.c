#include "report/profile/perf_map.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/alloc.h"
#include "base/vec.h"
#include "tracee/layout.h"
#include "tracee/memory.h"

enum { LARGEST_FUNCTION = 64 << 20, LARGEST_WRITE = 1 << 30 };

struct page {
    VEC(const struct perf_map_entry *) entries; /* In the order written. */
};

struct perf_map {
    int64_t fd;     /* The process's for the file, or -1. */
    VEC(char) text; /* What has been written since the last whole line. */
    VEC(struct perf_map_entry *) entries;
    struct map pages;
    VEC(uint64_t) missed;
};

static struct perf_map *map_of(struct perf_maps *maps, uint32_t process) {
    struct perf_map *map = map_get_pointer(&maps->processes, process);
    if (!map) {
        map = alloc_copy(&(struct perf_map){.fd = -1}, sizeof *map);
        map_put_pointer(&maps->processes, process, map);
    }
    return map;
}

static bool names_map(const struct tracefmt_event *event) {
    for (size_t i = 0; i < event->effect_count; i++) {
        const struct tracefmt_effect *effect = &event->effects[i];
        if (effect->kind != TRACEFMT_EFFECT_ARGUMENT || effect->size == 0)
            continue;
        AUTO_FREE char *path = alloc_checked(strndup(effect->data, effect->size));
        if (fnmatch("perf-+([0-9]).map", basename(path), FNM_EXTMATCH) == 0)
            return true;
    }
    return false;
}

static bool writes_map(const struct perf_maps *maps, uint32_t process,
                       const struct tracefmt_event *event) {
    if (maps->is_complete || event->kind != TRACEFMT_EVENT_SYSCALL || event->result <= 0 ||
        (event->code != SYS_write && event->code != SYS_writev && event->code != SYS_pwrite64))
        return false;
    const struct perf_map *map = map_get_pointer(&maps->processes, process);
    return map && map->fd >= 0 && map->fd == (int)event->arguments[0];
}

bool perf_maps_watch(struct perf_maps *maps, uint32_t process, const struct tracefmt_event *event) {
    maps->event = event->number;
    if (event->kind != TRACEFMT_EVENT_SYSCALL || event->result < 0)
        return false;
    if (event->code == SYS_open || event->code == SYS_openat || event->code == SYS_creat) {
        if (names_map(event)) {
            map_of(maps, process)->fd = event->result;
            maps->has_any = true;
        }
    } else if (event->code == SYS_close) {
        struct perf_map *map = map_get_pointer(&maps->processes, process);
        if (map && map->fd == (int)event->arguments[0])
            map->fd = -1;
    }
    return writes_map(maps, process, event);
}

static void index_entry(struct perf_map *map, const struct perf_map_entry *entry) {
    for (uint64_t at = entry->start / PAGE_BYTES; at <= (entry->end - 1) / PAGE_BYTES; at++) {
        struct page *page = map_get_pointer(&map->pages, at);
        if (!page)
            map_put_pointer(&map->pages, at, page = alloc_zeroed(sizeof *page));
        vec_push(&page->entries, entry);
    }
}

/* "START SIZE NAME", in hex. Like perf, it passes over any other line. */
static void take_line(struct perf_map *map, const char *line, uint64_t event) {
    char *rest;
    uint64_t start = strtoull(line, &rest, 16), size = strtoull(rest, &rest, 16);
    const char *name = rest + strspn(rest, " \t");
    size_t length = strlen(name);
    while (length > 0 && isspace((unsigned char)name[length - 1]))
        length--;
    if (name == rest || length == 0 || size > LARGEST_FUNCTION || start + size <= start)
        return;
    struct perf_map_entry *entry = alloc_zeroed(sizeof *entry + length + 1);
    *entry = (struct perf_map_entry){start, start + size, event};
    memcpy(entry->name, name, length);
    vec_push(&map->entries, entry);
    index_entry(map, entry);
}

static void take_text(struct perf_map *map, struct task *task, tracee_address address,
                      size_t size) {
    map->text.count -= size - memory_read(task, address, vec_extend(&map->text, size), size);
}

void perf_maps_take(struct perf_maps *maps, struct task *task, uint32_t process,
                    const struct tracefmt_event *event) {
    if (!writes_map(maps, process, event) || event->result > LARGEST_WRITE)
        return;
    struct perf_map *map = map_of(maps, process);
    size_t left = event->result;
    struct iovec part;
    if (event->code != SYS_writev)
        take_text(map, task, event->arguments[1], left);
    for (uint64_t i = 0; event->code == SYS_writev && left > 0 && i < event->arguments[2]; i++) {
        if (memory_read_all(task, event->arguments[1] + i * sizeof part, &part, sizeof part) < 0)
            break;
        size_t size = part.iov_len < left ? part.iov_len : left;
        take_text(map, task, (uintptr_t)part.iov_base, size);
        left -= size;
    }
    size_t done = 0;
    for (size_t i = 0; i < map->text.count; i++) {
        if (map->text.items[i] == '\n') {
            map->text.items[i] = '\0';
            take_line(map, map->text.items + done, event->number);
            done = i + 1;
        }
    }
    if (done > 0)
        vec_remove(&map->text, 0, done);
}

static const struct perf_map_entry *find_entry(const struct perf_map *map, tracee_address pc,
                                               uint64_t now) {
    const struct page *page = map_get_pointer(&map->pages, pc / PAGE_BYTES);
    const struct perf_map_entry *found = NULL;
    if (page)
        vec_each (entry, &page->entries)
            if (pc >= (*entry)->start && pc < (*entry)->end && (!found || (*entry)->event < now))
                found = *entry;
    return found;
}

const struct perf_map_entry *perf_maps_find(struct perf_maps *maps, uint32_t process,
                                            tracee_address pc) {
    struct perf_map *map = map_of(maps, process);
    const struct perf_map_entry *entry = find_entry(map, pc, maps->event);
    if (!entry)
        vec_push(&map->missed, pc);
    return entry;
}

bool perf_maps_came_late(struct perf_maps *maps) {
    for (size_t i = 0; i < maps->processes.capacity; i++) {
        const struct perf_map *map = (void *)maps->processes.slots[i].value;
        if (map)
            vec_each (pc, &map->missed)
                if (find_entry(map, *pc, 0))
                    return true;
    }
    return false;
}

static void free_map(struct perf_map *map) {
    for (size_t i = 0; i < map->pages.capacity; i++) {
        struct page *page = (void *)map->pages.slots[i].value;
        if (page)
            vec_free(&page->entries);
        free(page);
    }
    vec_each (entry, &map->entries)
        free(*entry);
    map_free(&map->pages);
    vec_free(&map->entries);
    vec_free(&map->text);
    vec_free(&map->missed);
    free(map);
}

void perf_maps_free(struct perf_maps *maps) {
    for (size_t i = 0; i < maps->processes.capacity; i++)
        if (maps->processes.slots[i].value)
            free_map((void *)maps->processes.slots[i].value);
    map_free(&maps->processes);
}
