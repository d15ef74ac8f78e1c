#include "record/exits.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "record/draft.h"
#include "tracee/memory.h"
#include "tracee/procfs.h"

static bool is_in_call(const struct thread *thread, enum syscall_hook hook) {
    const struct syscall_row *row = thread->call.plan.row;
    return thread->state == THREAD_IN_CALL && row && row->hook == hook;
}

void exit_doom_process(struct thread *thread) {
    vec_each (other, &thread->recorder->threads)
        if ((*other)->process == thread->process && (*other)->state < THREAD_DYING &&
            !is_in_call(*other, HOOK_EXEC))
            (*other)->state = THREAD_DYING;
}

int exit_note_killed(struct thread *thread) {
    struct draft *draft = &thread->recorder->draft;
    thread->state = THREAD_DYING;
    if (draft->thread != thread)
        return 0;
    /* The event may have declared objects or children, so it stands, as a call with no return. */
    if (draft->event.kind == TRACEFMT_EVENT_SYSCALL)
        draft->event.kind = TRACEFMT_EVENT_SYSCALL_ENTRY;
    return draft_commit(thread->recorder);
}

static void draft_word(struct thread *thread, uint64_t address, uint32_t value) {
    if (space_extent(thread->task->space, address, address + sizeof value, PROT_WRITE) > address)
        DRAFT(thread->recorder, WRITE, .write = {address}, .data = &value, .size = sizeof value);
}

/* The lowest bit of a list entry marks a priority-inheriting lock. */
static void release_robust_lock(struct thread *thread, uint64_t entry, long offset) {
    uint64_t address = (entry & ~1ULL) + offset;
    uint32_t word;
    if (entry && memory_read(thread->task, address, &word, sizeof word) == sizeof word &&
        (pid_t)(word & FUTEX_TID_MASK) == thread->id)
        draft_word(thread, address, (word & FUTEX_WAITERS) | FUTEX_OWNER_DIED);
}

static void draft_kernel_writes(struct thread *thread) {
    struct task *task = thread->task;
    uint64_t head_address;
    size_t head_size;
    struct robust_list_head head;
    if (syscall(SYS_get_robust_list, task->tid, &head_address, &head_size) == 0 && head_address &&
        memory_read(task, head_address, &head, sizeof head) == sizeof head) {
        uint64_t entry = (uintptr_t)head.list.next;
        for (int i = 0; i < ROBUST_LIST_LIMIT && (entry & ~1ULL) != head_address; i++) {
            release_robust_lock(thread, entry, head.futex_offset);
            if (memory_read(task, entry & ~1ULL, &entry, sizeof entry) != sizeof entry)
                break;
        }
        release_robust_lock(thread, (uintptr_t)head.list_op_pending, head.futex_offset);
    }
    if (thread->clear_tid_address && task->space->users > 1)
        draft_word(thread, thread->clear_tid_address, 0);
}

static bool has_living_siblings(const struct thread *thread) {
    vec_each (other, &thread->recorder->threads)
        if (*other != thread && (*other)->process == thread->process &&
            (*other)->state < THREAD_DYING)
            return true;
    return false;
}

/* No thread may run while the kernel is still writing. A leader's end is reported only after its
 * siblings', so its state has to be watched instead. */
static int await_last_writes(struct thread *thread) {
    struct task *task = thread->task;
    while (task->stop != TASK_DEAD && thread->id != thread->process)
        TRY(tracer_wait(task->tracer, task));
    while (task->stop != TASK_DEAD && procfs_state(task->tid) == 'R')
        sched_yield();
    return 0;
}

static int pass_exit_stop(struct thread *thread) {
    struct task *task = thread->task;
    bool alone = is_in_call(thread, HOOK_EXIT) && thread->call.made.number == SYS_exit;
    if (!alone)
        exit_doom_process(thread);
    bool leaves_early = alone && thread->id == thread->process && has_living_siblings(thread);
    unsigned long status = SIGKILL;
    task_ptrace(task, PTRACE_GETEVENTMSG, 0, &status);
    struct tracefmt_event *event =
        draft_begin(thread, leaves_early ? TRACEFMT_EVENT_SYSCALL_EXIT : TRACEFMT_EVENT_EXIT,
                    TRACEFMT_REACH_NOWHERE);
    event->code = leaves_early ? SYS_exit : 0;
    event->result = leaves_early ? 0 : (int64_t)status;
    draft_kernel_writes(thread);
    bool kernel_writes = thread->recorder->draft.effects.count > 0;
    TRY(draft_commit(thread->recorder));
    thread->state = leaves_early ? THREAD_LEFT_EARLY : THREAD_ENDED;
    if (task_resume(task, RUN_FREELY, 0) < 0)
        task->stop = TASK_RUNNING; /* A second SIGKILL has resumed it for us. */
    int waited = kernel_writes ? await_last_writes(thread) : 0;
    return waited == -ESRCH ? 0 : waited;
}

int exit_record(struct thread *thread) {
    struct recorder *recorder = thread->recorder;
    if (thread->task->stop == TASK_EXITING)
        return pass_exit_stop(thread);
    if (thread->state != THREAD_ENDED) {
        draft_begin(thread, TRACEFMT_EVENT_EXIT, TRACEFMT_REACH_NOWHERE)->result =
            thread->task->status;
        TRY(draft_commit(recorder));
    }
    if (thread->id == recorder->first_process)
        recorder->outcome->wait_status = thread->task->status;
    recorder_remove_thread(thread);
    return 0;
}
