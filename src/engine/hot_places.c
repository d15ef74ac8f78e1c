#include "engine/hot_places.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/error.h"
#include "engine/backend.h"
#include "engine/buffer.h"
#include "engine/code_map.h"
#include "syscall/effects.h"
#include "tracee/memory.h"
#include "tracee/vacate.h"
#include "translate/redirect.h"

/* A unit is translated again once faults have cost about as much as that will. */
enum { LEAST_FAULTS = 128, SPOTS_FOR_EACH_MORE = 64 };

_Static_assert(ARRAY_LENGTH(((struct space *)0)->hot_views) == RUNTIME_WINDOWS, "one for each");

static bool want_window(struct space *space, tracee_address address) {
    const struct mapping *view = space_find(space, address);
    for (int i = 0; i < RUNTIME_WINDOWS; i++)
        if (space->hot_views[i] && space_find(space, space->hot_views[i]) == view)
            return false;
    if (!view || !view->shared || !view->object || view->object->is_device)
        return false;
    memmove(space->hot_views + 1, space->hot_views, sizeof space->hot_views - sizeof address);
    space->hot_views[0] = address;
    return true;
}

/* Replay withholds the rights for good, and lets `guarded` grow as it meets them. */
static void widen_guarded(struct space *space, tracee_address address) {
    const struct mapping *view = space_find(space, address);
    if (view)
        space->guarded = (struct range){MIN(space->guarded.start ?: view->start, view->start),
                                        MAX(space->guarded.end, view->end)};
}

bool hot_places_note_fault(struct engine *engine, struct task *task, tracee_address address) {
    struct instruction instruction;
    struct unit *unit = engine->runtime && !engine->client->instrument && task->tracer->batches
                            ? code_map_unit_for(task, task->registers.pc)
                            : NULL;
    engine_decode(task, &instruction);
    if (!unit || !redirect_is_possible(&instruction))
        return false;
    /* Each place is kept with the first generation that is sure to redirect it. */
    uint64_t since = map_get(&unit->hot_places, instruction.pc);
    if (!since)
        map_put(&unit->hot_places, instruction.pc, since = unit->generation + 1);
    if (since > unit->generation &&
        ++unit->faults_at_places > LEAST_FAULTS + unit->spots.count / SPOTS_FOR_EACH_MORE) {
        unit->faults_at_places = 0;
        unit_clear(unit);
    }
    if (!task->tracer->is_live)
        widen_guarded(task->space, address);
    return (task->tracer->is_live || engine->runtime->offers.keeps_copies) &&
           since <= unit->generation && want_window(task->space, address);
}

/* How much of the view can have a window. Replay's copy may end where the recorder last saw the
 * object end. */
static uint64_t window_size(const struct task *task, const struct mapping *view) {
    if (!view || !view->shared || !view->object || view->protection)
        return 0;
    uint64_t size = MIN(view->end - view->start, WINDOW_BYTES_EACH);
    if (!task->tracer->is_live)
        return size;
    if (!(view->withheld & PROT_READ) || view->object->is_device ||
        view->offset >= view->object->size)
        return 0;
    return MIN(size, page_ceiling(view->object->size - view->offset));
}

int hot_places_open_windows(struct task *task) {
    struct space *space = task->space;
    if (space->windows || space->refuses_windows || !space->hot_views[0] ||
        !vacate_find_scratch(space))
        return 0;
    struct runtime_window windows[RUNTIME_WINDOWS] = {0};
    struct injected_call calls[2 * RUNTIME_WINDOWS];
    size_t count = 0;
    for (int i = 0; i < RUNTIME_WINDOWS; i++) {
        const struct mapping *view = space_find(space, space->hot_views[i]);
        uint64_t size = window_size(task, view);
        if (!size)
            continue;
        tracee_address place = layout_windows(&space->layout) + (uint64_t)i * WINDOW_BYTES_EACH;
        windows[i] = (struct runtime_window){view->start, view->start + size, place - view->start,
                                             view->withheld & PROT_WRITE};
        calls[count++] = (struct injected_call){
            SYS_mremap, {view->start, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED, place}};
        if (!task->tracer->is_live)
            calls[count++] =
                (struct injected_call){SYS_mprotect, {place, size, PROT_READ | PROT_WRITE}};
    }
    int64_t result = inject_calls(task, calls, count);
    if (result < 0)
        memset(windows, 0, sizeof windows);
    space->windows = count > 0 ? alloc_copy(windows, sizeof windows) : NULL;
    space->refuses_windows = result < 0; /* As for huge pages, or at a limit. */
    return result == -ESRCH ? -ESRCH : 0;
}

int hot_places_close_windows(struct task *task) {
    struct space *space = task->space;
    if (!space->windows)
        return 0;
    free(space->windows);
    space->windows = NULL;
    return INJECT_STATUS(task, SYS_munmap, layout_windows(&space->layout), WINDOWS_ROOM);
}

bool operand_of_event(const struct tracefmt_event *event, struct operand *operand) {
    const struct tracefmt_effect *load = effect_find(event, TRACEFMT_EFFECT_WRITE);
    *operand = (struct operand){event->arguments[0], event->arguments[1], load ? load->data : NULL};
    return operand->size > 0 && operand->size <= LARGEST_OPERAND &&
           operand->address < USER_SPACE_END && (!load || load->size == operand->size);
}

int operand_replay(struct engine *engine, struct task *task, struct operand operand) {
    tracee_address start = page_floor(operand.address);
    uint64_t length = page_ceiling(operand.address + operand.size) - start;
    struct stop stop;
    if (space_is_reserved(task->space, start, start + length))
        return error_set(EBADMSG, "the operand at %#lx is not the program's", operand.address);
    TRY(INJECT_STATUS(task, SYS_mprotect, start, length, PROT_READ | PROT_WRITE));
    if (operand.bytes)
        TRY(memory_write(task, operand.address, operand.bytes, operand.size));
    do
        TRY(engine_step(engine, task, &stop));
    while (stop.kind == STOP_SIGNAL);
    return INJECT_STATUS(task, SYS_mprotect, start, length, PROT_NONE);
}
