#include "tracee/vacate.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/debug.h"
#include "base/error.h"
#include "tracee/procfs.h"
#include "tracee/tracer.h"

/* ASan, TSan and MSan all allow these: between the zone and the lowest PIE, above the highest, and
 * below the libraries. The last is for a program that has taken them all. */
static const struct range areas[] = {
    {0x554c00000000, 0x555500000000},
    {0x566000000000, 0x568000000000},
    {0x7e8300000000, 0x7ff000000000},
    {LAYOUT_BLOCK_BYTES, 0x7ff000000000},
};
enum { FIRST_AREA_FOR_SCRATCH = 2 };

/* The kernel hands out addresses downwards, and knows only of what is mapped. */
#define SCRATCH_CLEARANCE (4 * SCRATCH_ROOM)

static bool overlap(struct range one, struct range other) {
    return one.start < other.end && other.start < one.end;
}

/* Returns 0 if there is none. The zone stays free for modules. */
static tracee_address find_place(const struct space *space, const struct layout *layout,
                                 struct range wanted, size_t first_area, uint64_t size) {
    const struct range zone = {ZONE_START, zone_slot_start(ZONE_SLOTS)};
    for (size_t i = 0; i < ARRAY_LENGTH(areas); i++) {
        struct range area = areas[(first_area + i) % ARRAY_LENGTH(areas)];
        for (uint64_t start = area.start; start + size <= area.end; start += LAYOUT_BLOCK_BYTES) {
            struct range place = {start, start + size};
            if (!overlap(place, wanted) && !overlap(place, zone) &&
                space_is_free(space, place.start, place.end) &&
                !layout_is_reserved(layout, place.start, place.end) &&
                !layout_is_reserved(&space->layout, place.start, place.end))
                return start;
        }
    }
    return 0;
}

static bool choose_block(const struct space *space, struct layout *layout, struct range wanted) {
    return (layout->block = find_place(space, layout, wanted, 0, LAYOUT_BLOCK_BYTES));
}

static bool choose_scratch(const struct space *space, struct layout *layout, struct range wanted) {
    return (layout->scratch = find_place(space, layout, wanted, FIRST_AREA_FOR_SCRATCH,
                                         SCRATCH_ROOM + SCRATCH_CLEARANCE));
}

int vacate_choose_layout(const struct space *image, struct layout *layout) {
    *layout = (struct layout){0};
    bool is_in_the_way = false;
    space_each (mapping, image)
        is_in_the_way |= layout_is_reserved(layout, mapping->start, mapping->end);
    if ((is_in_the_way && !choose_block(image, layout, (struct range){0})) ||
        !choose_scratch(image, layout, (struct range){0}))
        return error_set(ENOMEM, "the program leaves no addresses free for reprise");
    return 0;
}

bool vacate_find_scratch(struct space *space) {
    return space->layout.scratch || choose_scratch(space, &space->layout, (struct range){0});
}

/* Only the kernel knows of every piece: a fork has its parent's, and mremap takes one at a time. */
static int move_block(struct task *task, tracee_address block) {
    AUTO_FREE char *text = procfs_read(task->tid, "maps", NULL);
    if (!text || !*text)
        return procfs_check() ?: error_set(ESRCH, "thread %d was killed", task->tid);
    struct layout old = task->space->layout;
    old.scratch = 0;
    for (size_t i = 0; i < task->tracer->tasks.capacity; i++) {
        struct task *other = (struct task *)task->tracer->tasks.slots[i].value;
        if (other && other->is_away && other->space == task->space) /* It runs in the low range. */
            task_recall(other);
    }
    TRY(inject_move_stubs(task, block));
    struct procfs_mapping mapping;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        struct range ours;
        if (!procfs_parse_mapping(line, &mapping) ||
            !layout_find_reserved(&old, mapping.start, mapping.end, &ours))
            continue;
        /* The kernel may have joined one of ours to a neighbour of the program's. */
        ours = (struct range){MAX(ours.start, mapping.start), MIN(ours.end, mapping.end)};
        uint64_t kept = MAX(ours.start, old.block + USUAL_RUNTIME);
        if (kept < ours.end && ours.end <= old.block + USUAL_END) {
            struct injected_call move = {SYS_mremap,
                                         {kept, ours.end - kept, ours.end - kept,
                                          MREMAP_MAYMOVE | MREMAP_FIXED, kept - old.block + block}};
            int64_t moved = inject_alone(task, &move);
            TRY(moved < 0 ? (int)moved : 0);
            ours.end = kept;
        }
        struct injected_call drop = {SYS_munmap, {ours.start, ours.end - ours.start}};
        if (ours.end > ours.start)
            TRY((int)inject_alone(task, &drop));
    }
    return 0;
}

int vacate_unused(struct task *task, struct range wanted) {
    struct layout *layout = &task->space->layout;
    for (struct range room; layout_find_reserved(layout, wanted.start, wanted.end, &room);) {
        uint64_t slot = (room.start - ZONE_START) / ZONE_STRIDE;
        if (slot >= ZONE_MODULE_SLOTS ||
            space_has_code(task->space, room.start, room.start + ZONE_STRIDE))
            break;
        /* It may still show the unit of a module that has gone. */
        TRY(INJECT_STATUS(task, SYS_munmap, room.start, UNIT_ROOM));
        layout->ceded[slot / 8] |= 1 << slot % 8;
    }
    return 0;
}

int vacate_range(struct task *task, struct range wanted) {
    TRY(vacate_unused(task, wanted));
    struct space *space = task->space;
    struct layout next = space->layout;
    if (next.scratch &&
        overlap(wanted, (struct range){next.scratch, next.scratch + SCRATCH_ROOM}) &&
        (space->call_scratch.count > 0 || !choose_scratch(space, &next, wanted)))
        return 1;
    if (layout_is_reserved(&next, wanted.start, wanted.end) && !choose_block(space, &next, wanted))
        return 1;
    if (next.block != space->layout.block) {
        DEBUG_LOG("moves to %#lx, out of %#lx-%#lx", next.block, wanted.start, wanted.end);
        TRY(error_prepend(move_block(task, next.block),
                          "cannot move reprise's memory out of the program's way"));
    }
    if (next.scratch != space->layout.scratch) {
        TRY(INJECT_STATUS(task, SYS_munmap, space->layout.scratch, SCRATCH_ROOM));
        space->scratch_bytes = 0;
    }
    space->layout = next;
    return 0;
}

int64_t vacate_call_around(struct task *task, struct injected_call call) {
    tracee_address start = call.arguments[0], end = start + call.arguments[1];
    int64_t result = 0;
    while (start < end) {
        struct range hole;
        if (!layout_find_reserved(&task->space->layout, start, end, &hole))
            hole = (struct range){end, end};
        else if (call.number == SYS_madvise)
            result = -ENOMEM;
        call.arguments[0] = start;
        call.arguments[1] = hole.start - start;
        int64_t part = hole.start > start ? inject_calls(task, &call, 1) : 0;
        if (part < 0 && (part != -ENOMEM || call.number != SYS_madvise))
            return part;
        result = result ?: part;
        start = hole.end;
    }
    return result;
}
