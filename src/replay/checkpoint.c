#include "replay/checkpoint.h"

#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/debug.h"
#include "base/error.h"
#include "base/shelf.h"
#include "tracee/procfs.h"

/* Its page tables and its kernel structures, roughly. */
enum { PROCESS_BYTES = 128 << 10 };
enum { USER_TIME_FIELD = 14, KERNEL_TIME_FIELD = 15 };

struct saved_thread {
    struct replayed_thread thread; /* With the keeper of its space as its task. */
    struct tracefmt_registers registers;
    uint64_t ticks;
    void *vector_state;
    size_t vector_size;
};

struct saved_object {
    struct replayed_object *object;
    int copy_fd; /* The shelf's handle for a mutable one's content; else -1. */
    bool is_mapped_privately;
    unsigned truncations;
};

/* Lifts the program's own advice on what a fork inherits, or gives it again. */
static int advise_on_forks(struct task *task, bool lifted) {
    space_each (mapping, task->space) {
        uint64_t length = mapping->end - mapping->start;
        if (mapping->not_inherited)
            TRY(INJECT_STATUS(task, SYS_madvise, mapping->start, length,
                              lifted ? MADV_DOFORK : MADV_DONTFORK));
        if (mapping->wiped_on_fork)
            TRY(INJECT_STATUS(task, SYS_madvise, mapping->start, length,
                              lifted ? MADV_KEEPONFORK : MADV_WIPEONFORK));
    }
    return 0;
}

/* Leaves `*copy` alone unless there is one to remove. */
static int copy_task(struct engine *engine, struct task *task, bool shares_memory,
                     struct task **copy) {
    TRY(inject_fork(task, shares_memory, copy));
    (*copy)->space = shares_memory ? space_inherit(task->space, true) : space_copy(task->space);
    (*copy)->registers = task->registers;
    return engine_add_task(engine, *copy, task);
}

static int add_keeper(struct engine *engine, struct checkpoint *checkpoint, struct task *task,
                      struct task **keeper) {
    AUTO_FREE char *usage = procfs_read(task->tid, "smaps_rollup", NULL);
    uint64_t anonymous = procfs_field(usage, "Anonymous:", 10) << 10;
    checkpoint->fresh_bytes +=
        PROCESS_BYTES + MIN(procfs_field(usage, "Private_Dirty:", 10) << 10, anonymous);
    checkpoint->written_bytes += PROCESS_BYTES + anonymous;
    TRY(advise_on_forks(task, true));
    int status = copy_task(engine, task, false, keeper);
    if (*keeper) {
        vec_push(&checkpoint->keepers, *keeper);
        engine_remove_task(engine, *keeper); /* It needs no counter. */
    }
    TRY(advise_on_forks(task, false));
    return status;
}

static int save_thread(struct engine *engine, struct checkpoint *checkpoint,
                       const struct replayed_thread *thread, struct map *keepers) {
    struct task *task = thread->task, *keeper = map_get_pointer(keepers, (uintptr_t)task->space);
    if (!keeper) {
        TRY(add_keeper(engine, checkpoint, task, &keeper));
        map_put_pointer(keepers, (uintptr_t)task->space, keeper);
    }
    AUTO_FREE char *statistics = procfs_read(task->tid, "stat", NULL);
    uint64_t unit_ns = NS_PER_SECOND / sysconf(_SC_CLK_TCK);
    checkpoint->user_ns += procfs_stat_field(statistics, USER_TIME_FIELD) * unit_ns;
    checkpoint->kernel_ns += procfs_stat_field(statistics, KERNEL_TIME_FIELD) * unit_ns;
    uint8_t area[VECTOR_STATE_ROOM];
    struct saved_thread saved = {*thread, task->registers, task->ticks, .vector_size = sizeof area};
    TRY(task_get_vector_state(task, area, &saved.vector_size));
    saved.vector_state = alloc_copy(area, saved.vector_size);
    saved.thread.task = keeper;
    vec_push(&checkpoint->threads, saved);
    return 0;
}

/* With `privately`, only a mapping that may have pages of its own counts. */
static bool is_mapped(const struct checkpoint *checkpoint, const struct object *object,
                      bool privately) {
    vec_each (keeper, &checkpoint->keepers)
        space_each (mapping, (*keeper)->space)
            if (mapping->object == object && (!privately || (mapping->altered && !mapping->shared)))
                return true;
    return false;
}

static int save_object(struct checkpoint *checkpoint, struct replayed_object *object) {
    struct saved_object saved = {object, .copy_fd = -1, .truncations = object->truncations};
    if (object->is_anonymous && !is_mapped(checkpoint, &object->object, false))
        return 0;
    if (object->fd >= 0) {
        uint64_t bytes;
        saved.is_mapped_privately = is_mapped(checkpoint, &object->object, true);
        saved.copy_fd = backings_save_content(object, &bytes);
        TRY(saved.copy_fd);
        checkpoint->fresh_bytes += bytes;
        checkpoint->written_bytes += bytes;
    }
    object->references++;
    vec_push(&checkpoint->objects, saved);
    return 0;
}

static int save(struct replayer *replayer, struct checkpoint *checkpoint) {
    struct map keepers = {0}; /* By the space that they keep. */
    int status = 0;
    for (size_t i = 0; status == 0 && i < replayer->threads.capacity; i++) {
        const struct replayed_thread *thread = (void *)replayer->threads.slots[i].value;
        if (thread && thread->task)
            status = save_thread(replayer->engine, checkpoint, thread, &keepers);
    }
    map_free(&keepers);
    TRY(status);
    for (size_t i = 0; i < replayer->objects.capacity; i++)
        if (replayer->objects.slots[i].value)
            TRY(save_object(checkpoint, (void *)replayer->objects.slots[i].value));
    return 0;
}

int checkpoint_take(struct cursor *cursor, struct checkpoint **checkpoint) {
    ASSERT(!cursor->replayer.is_one_way);
    DEBUG_LOG("takes one at work %lu", cursor->moment.work);
    *checkpoint = alloc_zeroed(sizeof **checkpoint);
    (*checkpoint)->family = cursor->family;
    (*checkpoint)->moment = cursor->moment;
    (*checkpoint)->passes = cursor->passes;
    int status = save(&cursor->replayer, *checkpoint);
    if (status == 0)
        return 0;
    checkpoint_free(cursor, *checkpoint);
    *checkpoint = NULL;
    return error_prepend(status, "cannot make a checkpoint");
}

static int restore_thread(struct replayer *replayer, const struct saved_thread *saved,
                          struct map *copies) {
    struct task *keeper = saved->thread.task, *sibling = map_get_pointer(copies, (uintptr_t)keeper);
    struct replayed_thread *thread;
    TRY(threads_add(replayer, saved->thread.id, saved->thread.process, &thread));
    *thread = saved->thread;
    thread->task = NULL;
    TRY(copy_task(replayer->engine, sibling ? sibling : keeper, sibling, &thread->task));
    if (!sibling) {
        TRY(advise_on_forks(thread->task, false));
        map_put_pointer(copies, (uintptr_t)keeper, thread->task);
    }
    thread->task->registers = saved->registers;
    thread->task->ticks = saved->ticks;
    return task_set_vector_state(thread->task, saved->vector_state, saved->vector_size);
}

int checkpoint_restore(struct cursor *cursor, const struct checkpoint *checkpoint) {
    struct replayer *replayer = &cursor->replayer;
    DEBUG_LOG("goes back to event %lu, work %lu", checkpoint->moment.event,
              checkpoint->moment.work);
    cursor_clear(cursor);
    vec_each (saved, &checkpoint->objects)
        TRY(backings_restore(replayer, saved->object, saved->copy_fd));
    struct map copies = {0}; /* The first of each keeper's. */
    int status = 0;
    for (size_t i = 0; status == 0 && i < checkpoint->threads.count; i++)
        status = restore_thread(replayer, &checkpoint->threads.items[i], &copies);
    map_free(&copies);
    TRY(error_prepend(status, "cannot go back to a checkpoint"));
    cursor->passes = checkpoint->passes;
    return cursor_set_moment(cursor, checkpoint->moment);
}

bool checkpoint_is_intact(const struct checkpoint *checkpoint) {
    vec_each (saved, &checkpoint->objects)
        if (saved->is_mapped_privately && saved->truncations != saved->object->truncations)
            return false;
    return true;
}

void checkpoint_free(struct cursor *cursor, struct checkpoint *checkpoint) {
    if (!checkpoint)
        return;
    vec_each (keeper, &checkpoint->keepers)
        tracer_remove(*keeper);
    vec_each (saved, &checkpoint->threads)
        free(saved->vector_state);
    vec_each (saved, &checkpoint->objects) {
        shelf_drop(&saved->copy_fd);
        backings_let_go(&cursor->replayer, saved->object);
    }
    vec_free(&checkpoint->keepers);
    vec_free(&checkpoint->threads);
    vec_free(&checkpoint->objects);
    free(checkpoint);
}
