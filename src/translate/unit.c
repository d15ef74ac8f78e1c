#include "translate/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/debug.h"
#include "base/error.h"
#include "base/tally.h"
#include "runtime/runtime.h"
#include "translate/assemble.h"

enum { FIRST_TABLE_SLOTS = 256, ENTRY_BYTES = sizeof(struct unit_entry) };

_Static_assert(offsetof(struct unit_header, table_offset) == UNIT_TABLE_OFFSET &&
                   offsetof(struct unit_header, table_mask) == UNIT_TABLE_MASK && ENTRY_BYTES == 16,
               "the runtime reads these");

static void write_empty(struct unit *unit) {
    *unit->header = (struct unit_header){
        .table_offset = unit->size / 8 * 7,
        .table_mask = (FIRST_TABLE_SLOTS - 1) * ENTRY_BYTES,
        .hot_end = UNIT_FIRST_CODE,
        .cold_end = unit_cold_start(unit),
    };
    put_thunks(unit);
}

int unit_create(struct cache_address base, uint32_t size, struct unit **unit) {
    int fd = memfd_create("reprise-code", MFD_CLOEXEC);
    void *memory = fd < 0 || ftruncate(fd, size)
                       ? MAP_FAILED
                       : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED) {
        int status = errno == EFBIG
                         ? error_set(EFBIG,
                                     "translated code needs a memory file of %u MiB, which is over "
                                     "the file size limit",
                                     size >> 20)
                         : error_from_errno("cannot make room for translated code");
        release_descriptor(&fd);
        return status;
    }
    *unit = alloc_zeroed(sizeof **unit);
    **unit = (struct unit){.fd = fd, .base = base, .size = size, .memory = memory};
    write_empty(*unit);
    return 0;
}

void *unit_attachment(struct unit *unit, const struct attachment_kind *kind) {
    vec_each (attachment, &unit->attachments)
        if (attachment->kind == kind)
            return attachment->state;
    void *state = alloc_zeroed(kind->size);
    vec_push(&unit->attachments, (struct unit_attachment){kind, state});
    return state;
}

static void forget_code(struct unit *unit) {
    vec_each (attachment, &unit->attachments) {
        if (attachment->kind->release)
            attachment->kind->release(attachment->state);
        free(attachment->state);
    }
    vec_free(&unit->attachments);
}

void unit_destroy(struct unit *unit) {
    if (!unit)
        return;
    munmap(unit->memory, unit->size);
    close(unit->fd);
    vec_free(&unit->spots);
    vec_free(&unit->annex);
    map_free(&unit->hot_places);
    forget_code(unit);
    free(unit->newest_near);
    vec_free(&unit->older_near);
    free(unit);
}

static uint8_t *table_of(const struct unit *unit) {
    return unit->memory + unit->header->table_offset;
}

static size_t table_bytes(const struct unit *unit) {
    return unit->header->table_mask + ENTRY_BYTES;
}

static uint32_t *newest_near(struct unit *unit, tracee_address pc) {
    enum { NEAR_BYTES = 32 };
    if (!unit->newest_near)
        unit->newest_near = alloc_zeroed(unit->size / NEAR_BYTES * sizeof *unit->newest_near);
    return &unit->newest_near[(pc & (unit->size - 1)) / NEAR_BYTES];
}

void unit_clear(struct unit *unit) {
    DEBUG_LOG("cleared the unit at %#lx", unit->base.value);
    memset(table_of(unit), 0, table_bytes(unit));
    write_empty(unit);
    for (size_t i = 0; i < unit->older_near.count; i++)
        *newest_near(unit, unit->spots.items[i].pc) = 0;
    unit->spots.count = unit->older_near.count = unit->annex.count = 0;
    if (unit->counters)
        memset(unit->counters, 0, unit->counters_used);
    unit->counters_used = 0;
    forget_code(unit);
    unit->generation++;
    tallies[TALLY_UNITS_CLEARED]++;
}

bool unit_has_room(const struct unit *unit, size_t code_bytes, size_t entries) {
    const struct unit_header *header = unit->header;
    return header->hot_end + code_bytes <= unit_counters_start(unit) &&
           header->cold_end + code_bytes <= header->table_offset &&
           2 * (header->entry_count + entries) * ENTRY_BYTES < unit->size - header->table_offset;
}

const struct unit_spot *unit_find_block(struct unit *unit, tracee_address pc) {
    const struct unit_spot *spots = unit->spots.items;
    size_t indexed = unit->older_near.count;
    if (indexed < unit->spots.count)
        vec_extend(&unit->older_near, unit->spots.count - indexed);
    for (size_t i = indexed; i < unit->spots.count; i++) {
        if (!spots[i].starts_block)
            continue;
        uint32_t *newest = newest_near(unit, spots[i].pc);
        unit->older_near.items[i] = *newest;
        *newest = i + 1;
    }
    for (uint32_t link = *newest_near(unit, pc); link; link = unit->older_near.items[link - 1])
        if (spots[link - 1].pc == pc)
            return spots[link - 1].is_withdrawn ? NULL : &spots[link - 1];
    return NULL;
}

/* The same search as the runtime's. */
static struct unit_entry *find_slot(const struct unit *unit, tracee_address pc) {
    for (uint32_t at = (uint32_t)pc * UNIT_HASH_FACTOR >> UNIT_HASH_SHIFT;; at += ENTRY_BYTES) {
        struct unit_entry *slot = (void *)(table_of(unit) + (at & unit->header->table_mask));
        if (!slot->body || slot->pc == pc)
            return slot;
    }
}

const struct unit_entry *unit_find_entry(const struct unit *unit, tracee_address pc) {
    const struct unit_entry *slot = find_slot(unit, pc);
    return slot->body ? slot : NULL;
}

static void double_table(struct unit *unit) {
    size_t bytes = table_bytes(unit);
    AUTO_FREE struct unit_entry *old = alloc_copy(table_of(unit), bytes);
    memset(table_of(unit), 0, bytes);
    unit->header->table_mask += bytes;
    for (size_t i = 0; i < bytes / ENTRY_BYTES; i++)
        if (old[i].body)
            *find_slot(unit, old[i].pc) = old[i];
}

void unit_set_entry(struct unit *unit, struct unit_entry entry) {
    if (2UL * unit->header->entry_count * ENTRY_BYTES >= table_bytes(unit))
        double_table(unit);
    struct unit_entry *slot = find_slot(unit, entry.pc);
    unit->header->entry_count += !slot->body;
    *slot = entry;
    unit->changed = true;
}

void unit_patch(struct unit *unit, uint32_t site, uint32_t offset) {
    uint32_t displacement = offset - (site + sizeof displacement);
    memcpy(unit->memory + site, &displacement, sizeof displacement);
    unit->changed = true;
}

struct unit_place unit_locate(const struct unit *unit, uint32_t offset) {
    size_t low = vec_count_leading(item, &unit->spots, item->offset <= offset);
    if (low == 0)
        return (struct unit_place){0};
    const struct unit_spot *spot = &unit->spots.items[low - 1];
    uint32_t distance = offset - spot->offset;
    bool copied = distance <= spot->length;
    return (struct unit_place){
        .pc = (tracee_address)spot->pc + (copied ? distance : spot->length),
        .spilled = spot_parked(spot) | (copied ? 0 : spot->spilled),
        .credit = spot->credit,
        .next_credit = low < unit->spots.count ? spot[1].credit : 0,
        .is_hot = spot->is_hot,
        .clean = copied && !(spot->flags_spoilt && distance == 0),
    };
}
