#include "record/state/call.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include "record/state/queue.h"
#include "record/state/recorder.h"
#include "tracee/memory.h"

#define TO(phase) (1U << CALL_##phase)

void call_set_phase(struct thread *thread, enum call_phase phase) {
    static const struct {
        const char *name;
        unsigned next; /* Besides CALL_OVER. */
    } phases[CALL_PHASES] = {
        [CALL_OVER] = {"over", TO(ENTERED) | TO(BUFFERED) | TO(AWAY) | TO(INTERRUPTED)},
        [CALL_AWAY] = {"away", TO(IN_KERNEL) | TO(RETURNED)},
        [CALL_BUFFERED] = {"buffered", 0},
        [CALL_ENTERED] = {"entered", TO(IN_KERNEL) | TO(RETURNED)},
        [CALL_IN_KERNEL] = {"in the kernel", TO(SPAWNED) | TO(RETURNED)},
        [CALL_SPAWNED] = {"spawned", TO(RETURNED)},
        [CALL_RETURNED] = {"returned", TO(IN_KERNEL) | TO(FETCHING) | TO(INTERRUPTED)},
        [CALL_FETCHING] = {"fetching", TO(RETURNED)},
        [CALL_INTERRUPTED] = {"interrupted", TO(RESTARTING)},
        [CALL_RESTARTING] = {"restarting", TO(ENTERED) | TO(INTERRUPTED)},
    };
    ASSERT(phase == CALL_OVER || (phases[thread->call.phase].next >> phase & 1));
    DEBUG_LOG("call %lu of thread %d: %s", thread->call.shown_number, thread->id,
              phases[phase].name);
    if (thread->call.phase == CALL_FETCHING)
        queue_add(thread, RANK_WOKEN);
    thread->call.phase = phase;
    thread_tend(thread);
}

int call_skip(struct thread *thread, int64_t result) {
    ASSERT(thread->call.phase == CALL_ENTERED);
    thread->call.course = COURSE_SKIPPED;
    thread->call.made.result = result;
    return 0;
}

int call_postpone(struct thread *thread, struct syscall_call wait) {
    struct call *call = &thread->call;
    ASSERT(call->phase == CALL_ENTERED);
    call->course = COURSE_POSTPONED;
    call->issued = wait;
    call->plan.buffers.count = 0;
    call->may_block = true;
    call->exclusive = false;
    return 0;
}

int call_return(struct thread *thread, int64_t result) {
    thread->task->registers.general[RAX] = thread->call.made.result = result;
    return 0;
}

bool call_failed(const struct thread *thread) {
    return syscall_failed(thread->call.made.result);
}

void call_wake(struct thread *thread) {
    thread->call.woken = true;
    if (thread->task->stop == TASK_RUNNING) /* It fails only for a task that has been killed. */
        task_ptrace(thread->task, PTRACE_INTERRUPT, 0, NULL);
}

bool call_was_disturbed(const struct thread *thread) {
    return thread->call.woken || thread->call.needless_signals != thread->process->needless_signals;
}

void call_forget_disturbance(struct thread *thread) {
    thread->call.woken = false;
    thread->call.needless_signals = thread->process->needless_signals;
}

bool call_is(const struct thread *thread, enum syscall_hook hook) {
    const struct syscall_row *row = thread->call.plan.row;
    return thread->state == THREAD_IN_CALL && row && row->hook == hook;
}

bool call_is_watched(const struct thread *thread) {
    struct space *space = thread->task->space;
    vec_each (buffer, &thread->call.plan.buffers) {
        const struct mapping *mapping = space_find(space, buffer->address);
        if (space->users > 1 || (mapping && mapping->shared))
            return !thread->call.relocation.start;
    }
    return false;
}

bool call_may_be_in_snapshot(const struct thread *thread) {
    const struct call *call = &thread->call;
    const struct outline_space *space = thread_traced_space(thread);
    if (!space || call->plan.row->hook == HOOK_CLONE)
        return space;
    /* Forks that come to share memory bring their parent into their family. */
    return (call->may_block || call->made.number == SYS_exit) &&
           (space->users > 1 || space->shared || space->has_forked || space->family->members > 1 ||
            record_keeps_ring(thread->recorder->options));
}

bool call_read(const struct thread *thread, tracee_address address, void *bytes, size_t size) {
    struct space *space = thread->task->space;
    return (space_permits(space, address, size, PROT_READ) ||
            space_permits(space, address, size, PROT_WRITE)) &&
           memory_read(thread->task, address, bytes, size) == size;
}

struct syscall_memory call_memory(const struct thread *thread) {
    return (struct syscall_memory){memory_read_callback, thread->task};
}

struct descriptor call_descriptor(struct thread *thread, uint64_t fd) {
    return descriptors_get(thread_descriptors(thread), thread->task->tid, (int)fd);
}
