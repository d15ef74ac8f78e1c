/* Makes and ends the processes that stand for recorded threads. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/debug.h"
#include "base/error.h"
#include "base/log.h"
#include "replay/replayer.h"
#include "tracee/inject.h"
#include "tracee/sandbox.h"

int threads_make_blank(struct replayer *replayer) {
    TRY(sandbox_launch(&replayer->tracer, "reprise-replay", replayer->options->setup.cpu,
                       &replayer->blank));
    struct task *blank = replayer->blank;
    TRY(engine_add_task(replayer->engine, blank, NULL));
    TRY(engine_start_image(replayer->engine, blank));
    engine_remove_task(replayer->engine, blank); /* It never runs, so it needs no counter. */
    if (sandbox_confine(blank) < 0)
        log_message("warning: the replay runs without its seccomp filter, so use only a trace that "
                    "you trust: %s",
                    error_message());
    /* When we write below a task's stack, the kernel lets it grow as far as our own may. */
    struct rlimit stack;
    getrlimit(RLIMIT_STACK, &stack);
    stack.rlim_cur = stack.rlim_max;
    return setrlimit(RLIMIT_STACK, &stack) ? error_from_errno("cannot raise the stack limit") : 0;
}

int threads_find(const struct replayer *replayer, uint64_t id, struct replayed_thread **thread) {
    *thread = map_get_pointer(&replayer->threads, id);
    return *thread ? 0 : error_set(EBADMSG, "thread %lu does not exist at this point", id);
}

static int enrol(struct replayer *replayer, struct replayed_thread *thread, uint64_t id) {
    if (map_get(&replayer->threads, id) || id > UINT32_MAX)
        return error_set(EBADMSG, "thread %lu exists already", id);
    thread->id = id;
    map_put_pointer(&replayer->threads, id, thread);
    return 0;
}

int threads_add(struct replayer *replayer, uint64_t id, uint64_t process,
                struct replayed_thread **thread) {
    *thread = alloc_zeroed(sizeof **thread);
    (*thread)->process = process;
    int status = enrol(replayer, *thread, id);
    if (status < 0)
        free(*thread);
    return status;
}

int threads_add_newcomer(struct replayer *replayer, const struct tracefmt_event *event,
                         struct replayed_thread **thread) {
    const struct outline *outline = replayer->scope.outline;
    const struct outline_thread *known =
        outline ? outline_thread_at(outline, event->task, event->number) : NULL;
    uint32_t id = known ? known->process->id : event->task;
    if (event->kind == TRACEFMT_EVENT_START)
        replayer->first_process = replayer->first_process ?: id;
    TRY(threads_add(replayer, id, id, thread));
    (*thread)->ticks =
        known ? outline_process_space(known->process, event->number)->first_ticks : 0;
    return 0;
}

int threads_check_image(const struct replayed_thread *thread) {
    return thread->task ? 0 : error_set(EBADMSG, "thread %u has no program image", thread->id);
}

struct replayed_thread *threads_first_of(const struct replayer *replayer, uint32_t process) {
    struct replayed_thread *first = map_get_pointer(&replayer->threads, process);
    if (first && first->process == process)
        return first;
    first = NULL;
    for (size_t i = 0; i < replayer->threads.capacity; i++) {
        struct replayed_thread *thread = (void *)replayer->threads.slots[i].value;
        if (thread && thread->process == process && (!first || thread->id < first->id))
            first = thread;
    }
    return first;
}

static void end_retired(struct replayer *replayer, size_t most) {
    for (; most > 0 && replayer->retired.count > 0; most--)
        tracer_remove(replayer->retired.items[--replayer->retired.count]);
}

/* At each process's end the kernel walks its mappings, for accounting. So among many mappings a
 * thread's task waits until there are few. Returns whether this one does. */
static bool retire(struct replayer *replayer, struct task *task) {
    enum { MANY_MAPPINGS = 1024 };
    const struct space *space = task->space;
    if (!replayer->is_one_way || (replayer->retired.count && space != replayer->retired_in))
        return false;
    bool has_many = space->mappings.count >= MANY_MAPPINGS && task_recall(task) == 0;
    if (has_many && space->users > 1) {
        engine_remove_task(replayer->engine, task);
        replayer->retired_in = space;
        space_release(task->space);
        task->space = NULL;
        vec_push(&replayer->retired, task);
        return true;
    }
    tracee_address above_ours =
        MAX(zone_slot_start(ZONE_SLOTS), space->layout.block + LAYOUT_BLOCK_BYTES);
    if (has_many && replayer->retired.count)
        INJECT(task, SYS_munmap, above_ours, USER_SPACE_END - above_ours);
    end_retired(replayer, SIZE_MAX);
    return false;
}

int threads_spawn(struct replayer *replayer, struct replayed_thread *parent,
                  const struct tracefmt_effect *effect) {
    bool shares_memory = effect->spawn.flags & TRACEFMT_SPAWN_SHARES_MEMORY;
    struct replayed_thread *child;
    TRY(threads_add(replayer, effect->spawn.task, effect->spawn.process, &child));
    child->image_event = parent->image_event;
    child->thread_event = replayer->event_number;
    child->process_event =
        child->process == parent->process ? parent->process_event : replayer->event_number;
    DEBUG_LOG("thread %u starts in process %u", child->id, child->process);
    end_retired(replayer, 1); /* So there are never more tasks than there have been threads. */
    TRY(inject_fork(parent->task, shares_memory, &child->task));
    child->task->space = space_inherit(parent->task->space, shares_memory);
    memcpy(&child->task->registers, effect->data, sizeof child->task->registers);
    return engine_add_task(replayer->engine, child->task, parent->task);
}

void threads_end_task(struct replayer *replayer, struct replayed_thread *thread) {
    if (thread->task && !retire(replayer, thread->task)) {
        engine_remove_task(replayer->engine, thread->task);
        tracer_remove(thread->task);
    }
    thread->task = NULL;
}

int threads_start_image(struct replayer *replayer, struct replayed_thread *thread,
                        const struct tracefmt_effect *effect) {
    if (effect->image.task != thread->id) {
        uint32_t former = thread->id;
        TRY(enrol(replayer, thread, effect->image.task));
        map_remove(&replayer->threads, former);
    }
    threads_end_task(replayer, thread);
    DEBUG_LOG("process %u starts a program", thread->process);
    thread->image_event = thread->process_event = thread->thread_event = replayer->event_number;
    thread->first_ticks = thread->ticks;
    end_retired(replayer, 1);
    TRY(inject_fork(replayer->blank, false, &thread->task));
    thread->task->space = space_create();
    thread->task->registers = replayer->blank->registers;
    thread->task->ticks = thread->ticks;
    return engine_add_task(replayer->engine, thread->task, replayer->blank);
}

void threads_remove(struct replayer *replayer, struct replayed_thread *thread) {
    threads_end_task(replayer, thread);
    map_remove(&replayer->threads, thread->id);
    free(thread);
}

void threads_remove_all(struct replayer *replayer) {
    for (size_t i = 0; i < replayer->threads.capacity; i++) {
        struct replayed_thread *thread = (void *)replayer->threads.slots[i].value;
        if (thread)
            threads_end_task(replayer, thread);
        free(thread);
    }
    map_free(&replayer->threads);
}

void threads_remove_strays(struct replayer *replayer, uint64_t event) {
    VEC(struct replayed_thread *) strays = {0};
    for (size_t i = 0; i < replayer->threads.capacity; i++) {
        struct replayed_thread *thread = (void *)replayer->threads.slots[i].value;
        if (thread && !scope_has_thread(&replayer->scope, thread->id, event))
            vec_push(&strays, thread);
    }
    vec_each (thread, &strays)
        threads_remove(replayer, *thread);
    vec_free(&strays);
}

void threads_free(struct replayer *replayer) {
    for (size_t i = 0; i < replayer->threads.capacity; i++) {
        struct replayed_thread *thread = (void *)replayer->threads.slots[i].value;
        if (thread && thread->task)
            engine_remove_task(replayer->engine, thread->task);
        free(thread);
    }
    map_free(&replayer->threads);
    vec_free(&replayer->retired);
    if (replayer->blank)
        engine_remove_task(replayer->engine, replayer->blank);
}
