#include "record/life/exits.h"

#include <errno.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "record/calls/calls.h"
#include "record/chaos/chaos.h"
#include "record/hooks/hooks.h"
#include "record/life/image.h"
#include "record/life/lost_stores.h"
#include "record/state/identity.h"
#include "tracee/memory.h"
#include "tracee/procfs.h"

static bool is_in_call(const struct thread *thread, enum syscall_hook hook) {
    const struct syscall_row *row = thread->call.plan.row;
    return thread->state == THREAD_IN_CALL && row && row->hook == hook;
}

void exit_doom_thread(struct thread *thread) {
    thread->cut_off |= thread->state == THREAD_IN_CALL;
    if (thread->state < THREAD_DYING)
        thread->state = THREAD_DYING;
}

void exit_doom_process(struct thread *thread) {
    vec_each (other, &thread->recorder->threads)
        if ((*other)->process == thread->process && !is_in_call(*other, HOOK_EXEC))
            exit_doom_thread(*other);
}

static bool result_was_taken(const struct call *call) {
    return call->returned_ns != call->entered_ns;
}

static int close_draft(struct thread *thread) {
    struct draft *draft = &thread->recorder->draft;
    if (draft->thread != thread)
        return 0;
    /* The event may have declared objects or children, so it stands, as a call with no return. */
    if (draft->event.kind == TRACEFMT_EVENT_SYSCALL)
        draft->event.kind = TRACEFMT_EVENT_SYSCALL_ENTRY;
    thread->call.entry_logged |= thread->cut_off && !result_was_taken(&thread->call);
    return draft_commit(thread->recorder);
}

static void add_parting_write(struct thread *thread, uint64_t address, uint32_t value) {
    if (space_extent(thread->task->space, address, address + sizeof value, PROT_WRITE) > address)
        vec_push(&thread->parting_writes, (struct parting_write){address, value});
}

/* The lowest bit of a list entry marks a priority-inheriting lock. */
static void release_robust_lock(struct thread *thread, pid_t owner, uint64_t entry, long offset) {
    uint64_t address = (entry & ~1ULL) + offset;
    uint32_t word;
    if (entry && memory_read(thread->task, address, &word, sizeof word) == sizeof word &&
        (pid_t)(word & FUTEX_TID_MASK) == owner)
        add_parting_write(thread, address, (word & FUTEX_WAITERS) | FUTEX_OWNER_DIED);
}

void exit_find_parting_writes(struct thread *thread, pid_t (*identify)(const struct thread *)) {
    struct task *task = thread->task;
    uint64_t head_address;
    size_t head_size;
    struct robust_list_head head;
    thread->parting_writes.count = 0;
    if (syscall(SYS_get_robust_list, task->tid, &head_address, &head_size) == 0 && head_address &&
        memory_read(task, head_address, &head, sizeof head) == sizeof head &&
        ((uintptr_t)head.list.next != head_address || head.list_op_pending)) {
        pid_t owner = identify(thread);
        uint64_t entry = (uintptr_t)head.list.next;
        for (int i = 0; i < ROBUST_LIST_LIMIT && (entry & ~1ULL) != head_address; i++) {
            release_robust_lock(thread, owner, entry, head.futex_offset);
            if (memory_read(task, entry & ~1ULL, &entry, sizeof entry) != sizeof entry)
                break;
        }
        release_robust_lock(thread, owner, (uintptr_t)head.list_op_pending, head.futex_offset);
    }
    if (thread->clear_tid_address && task->space->users > 1)
        add_parting_write(thread, thread->clear_tid_address, 0);
}

void exit_draft_parting_writes(struct thread *thread) {
    vec_each (word, &thread->parting_writes)
        DRAFT(thread->recorder, WRITE, .write.address = word->address, .data = &word->value,
              .size = sizeof word->value);
}

static bool has_living_siblings(const struct thread *thread) {
    vec_each (other, &thread->recorder->threads)
        if (*other != thread && (*other)->process == thread->process &&
            (*other)->state < THREAD_DYING)
            return true;
    return false;
}

/* Waits until the task has stopped, ended or gone to sleep. The end itself may not be reported for
 * long: a leader's follows its siblings', and that of a namespace's first process all the others'.
 */
static int await_rest(struct task *task) {
    while (task->stop == TASK_RUNNING && strchr("RDt", procfs_state(task->tid))) {
        sched_yield();
        TRY(tracer_poll(task->tracer));
    }
    return 0;
}

int exit_note_killed(struct thread *thread) {
    exit_doom_thread(thread);
    TRY(close_draft(thread));
    thread->stores_lost = true;
    if (task_await_exit_stop(thread->task) < 0)
        TRY(await_rest(thread->task));
    /* An end that has been reported is logged next, but for any other the survivors would run. */
    return task_is_ending(thread->task) ? 0 : lost_stores_record(thread);
}

/* Of the futex calls, only the waits for a priority-inheriting lock both block and write. */
static bool awaits_inherited_lock(const struct thread *thread) {
    return thread->state == THREAD_IN_CALL && thread->call.made.number == SYS_futex &&
           thread->call.may_block && thread->call.plan.buffers.count > 0;
}

/* No thread may run while the kernel is still writing. That includes what a waiter writes, on
 * waking, to a lock that it inherits from the thread. */
static int await_parting_writes(struct thread *thread) {
    if (thread->parting_writes.count > 0)
        TRY(await_rest(thread->task));
    vec_each (other, &thread->recorder->threads) {
        if (!awaits_inherited_lock(*other))
            continue;
        TRY(await_rest(thread->task));
        TRY(await_rest((*other)->task));
        int status = (*other)->task->stop == TASK_CALL_EXIT ? call_continue(*other) : 0;
        TRY(status == -ESRCH ? exit_note_killed(*other) : status);
    }
    return 0;
}

/* Only exit and a seccomp filter can end a thread without its process. */
static bool ends_alone(const struct thread *thread, unsigned long status) {
    enum { FLAGS_FIELD = 9, KILLED_BY_SIGNAL = 0x400 };
    if (thread->state != THREAD_IN_CALL)
        return false;
    if (status != SIGSYS)
        return thread->call.made.number == SYS_exit;
    AUTO_FREE char *name = alloc_printf("task/%d/stat", thread->task->tid);
    AUTO_FREE char *stat = procfs_read(thread->task->tid, name, NULL);
    return !(procfs_stat_field(stat, FLAGS_FIELD) & KILLED_BY_SIGNAL);
}

/* The calls that can change what replay shows, or what a survivor sees. */
static bool outlasts_caller(enum syscall_hook hook) {
    static const bool outlasts[SYSCALL_HOOKS] = {
        [HOOK_WRITE] = true,  [HOOK_TRANSFER] = true, [HOOK_RESIZE] = true,
        [HOOK_MMAP] = true,   [HOOK_MUNMAP] = true,   [HOOK_MPROTECT] = true,
        [HOOK_MREMAP] = true, [HOOK_MADVISE] = true,  [HOOK_WRITE_PROCESS] = true,
        [HOOK_BRK] = true,    [HOOK_CLONE] = true,
    };
    return outlasts[hook];
}

static bool writes_in_sight(const struct thread *thread) {
    struct space *space = thread->task->space;
    vec_each (buffer, &thread->call.plan.buffers) {
        const struct mapping *mapping = space_find(space, buffer->address);
        if (!thread->call.relocation.start && mapping && (mapping->shared || space->users > 1))
            return true;
    }
    return false;
}

/* The kernel reports neither the return of a killed thread's call, nor a child that it has made.
 * But the result is in the registers at the exit stop. */
static int record_last_call(struct thread *thread) {
    struct call *call = &thread->call;
    struct task *task = thread->task;
    if (!thread->cut_off || !call->plan.row)
        return 0;
    thread->stores_lost |= writes_in_sight(thread);
    enum syscall_hook hook = call->plan.row->hook;
    if (result_was_taken(call) || !outlasts_caller(hook) ||
        (hook == HOOK_CLONE && !thread->clones) || task_fetch_registers(task) < 0 ||
        task->kernel.orig_rax != call->made.number || syscall_failed((int64_t)task->kernel.rax))
        return 0;
    struct tracefmt_event *event =
        draft_begin(thread, TRACEFMT_EVENT_SYSCALL_EXIT, TRACEFMT_REACH_NOWHERE);
    event->code = call->shown_number;
    event->result = call->made.result = (int64_t)task->kernel.rax;
    memcpy(event->arguments, call->made.arguments, sizeof event->arguments);
    int status = hook == HOOK_CLONE ? hook_spawned(thread) : call_hook(call)->leave(thread);
    TRY(status == -ESRCH ? 0 : status);
    return draft_commit(thread->recorder);
}

/* A thread that was killed in an exec may have its leader's id by now, and the process's status
 * belongs to that. */
static int record_change_of_id(struct thread *thread) {
    if (thread->id == thread->task->tid)
        return 0;
    draft_begin(thread, TRACEFMT_EVENT_SYSCALL_EXIT, TRACEFMT_REACH_NOWHERE)->code =
        thread->call.shown_number;
    free(image_record_empty(thread, 0));
    return draft_commit(thread->recorder);
}

static int pass_exit_stop(struct thread *thread) {
    struct task *task = thread->task;
    unsigned long status = SIGKILL;
    task_ptrace(task, PTRACE_GETEVENTMSG, 0, &status);
    bool alone = ends_alone(thread, status);
    if (!alone) {
        exit_doom_process(thread);
        TRY(record_last_call(thread));
    }
    TRY(lost_stores_record(thread));
    TRY(record_change_of_id(thread));
    bool leaves_early = alone && thread->id == thread->process && has_living_siblings(thread);
    struct tracefmt_event *event =
        draft_begin(thread, leaves_early ? TRACEFMT_EVENT_SYSCALL_EXIT : TRACEFMT_EVENT_EXIT,
                    TRACEFMT_REACH_NOWHERE);
    event->code = leaves_early ? thread->call.shown_number : 0;
    event->result = leaves_early ? 0 : (int64_t)status;
    exit_find_parting_writes(thread, identity_of_thread);
    exit_draft_parting_writes(thread);
    TRY(draft_commit(thread->recorder));
    thread->state = leaves_early ? THREAD_LEFT_EARLY : THREAD_ENDED;
    task_let_exit(task);
    return await_parting_writes(thread);
}

static void release_others(struct thread *thread) {
    hook_end_inspection(thread);
    if (thread->recorder->chaos)
        chaos_remove_thread(thread->recorder->chaos, thread);
}

static int record_death(struct thread *thread) {
    struct recorder *recorder = thread->recorder;
    release_others(thread);
    if (thread->state != THREAD_ENDED) {
        /* If it has slipped past its exit stop, its parting writes went unseen. */
        thread->stores_lost = thread->state <= THREAD_DYING;
        TRY(lost_stores_record(thread));
        TRY(record_change_of_id(thread));
        draft_begin(thread, TRACEFMT_EVENT_EXIT, TRACEFMT_REACH_NOWHERE)->result =
            thread->task->status;
        TRY(draft_commit(recorder));
    }
    if (thread->id == recorder->first_process)
        recorder->outcome->wait_status = thread->task->status;
    recorder_remove_thread(thread);
    return 0;
}

int exit_record_replaced_leader(const struct thread *thread) {
    vec_each (other, &thread->recorder->threads)
        if (*other != thread && (*other)->id == thread->task->tid &&
            (*other)->task->stop == TASK_DEAD)
            return record_death(*other);
    return 0;
}

int exit_record(struct thread *thread) {
    if (thread->id != thread->task->tid)
        TRY(exit_record_replaced_leader(thread));
    if (thread->task->stop == TASK_DEAD)
        return record_death(thread);
    TRY(pass_exit_stop(thread));
    release_others(thread);
    return 0;
}
