#include "record/life/exits.h"

#include <errno.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "record/events/draft.h"
#include "record/files/guards.h"
#include "record/files/objects.h"
#include "record/life/image.h"
#include "record/life/lost_stores.h"
#include "record/state/identity.h"
#include "record/tracing/relation.h"
#include "tracee/memory.h"
#include "tracee/procfs.h"

static int close_draft(struct thread *thread) {
    struct draft *draft = &thread->recorder->draft;
    if (draft->thread != thread)
        return 0;
    /* The event may have declared objects or children, so it stands, as a call with no return. */
    if (draft->event.kind == TRACEFMT_EVENT_SYSCALL)
        draft->event.kind = TRACEFMT_EVENT_SYSCALL_ENTRY;
    return draft_commit(thread->recorder);
}

static void add_parting_write(struct thread *thread, tracee_address address, uint32_t value) {
    if (space_extent(thread->task->space, address, address + sizeof value, PROT_WRITE) > address)
        vec_push(&thread->parting_writes, (struct parting_write){address, value});
}

/* The lowest bit of a list entry marks a priority-inheriting lock. */
static void release_robust_lock(struct thread *thread, pid_t owner, uint64_t entry, long offset) {
    tracee_address address = (entry & ~1ULL) + offset;
    uint32_t word;
    if (entry && memory_read(thread->task, address, &word, sizeof word) == sizeof word &&
        (pid_t)(word & FUTEX_TID_MASK) == owner) {
        add_parting_write(thread, address, (word & FUTEX_WAITERS) | FUTEX_OWNER_DIED);
        guards_release_lock(thread, address, owner);
    }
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
            /* Whoever takes the lock next overwrites the link. */
            uint64_t held = entry;
            bool has_next = memory_read(task, held & ~1ULL, &entry, sizeof entry) == sizeof entry;
            release_robust_lock(thread, owner, held, head.futex_offset);
            if (!has_next)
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
    vec_each (other, &thread->process->threads)
        if (*other != thread && (*other)->state < THREAD_DYING)
            return true;
    return false;
}

int exit_await_rest(struct task *task) {
    while (task->stop == TASK_RUNNING && strchr("RDt", procfs_state(task->tid))) {
        sched_yield();
        tracer_poll_task(task);
        TRY(tracer_poll(task->tracer));
    }
    return 0;
}

int exit_note_killed(struct thread *thread) {
    thread_doom(thread);
    TRY(close_draft(thread));
    thread->stores_lost = true;
    if (task_await_exit_stop(thread->task) < 0)
        TRY(exit_await_rest(thread->task));
    /* An end that has been reported is logged next, but for any other the survivors would run. */
    return task_is_ending(thread->task) ? 0 : lost_stores_record(thread);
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

int exit_begin(struct thread *thread, struct ending *ending) {
    *ending = (struct ending){SIGKILL, false};
    if (thread->id != thread->task->tid)
        TRY(exit_record_replaced_leader(thread));
    if (thread->task->stop == TASK_DEAD)
        return 0;
    task_ptrace(thread->task, PTRACE_GETEVENTMSG, 0, &ending->status);
    ending->is_alone = ends_alone(thread, ending->status);
    if (!ending->is_alone)
        process_doom(thread->process);
    return 0;
}

/* Its parent can see the end, and go on, before the death is dealt with. */
static void leave_space(struct thread *thread) {
    struct space *space = thread->task->space;
    if (++space->ended_users < space->users)
        return;
    struct tracefmt_effect all = {TRACEFMT_EFFECT_UNMAP, .range.length = page_floor(UINT64_MAX)};
    space_apply(space, &all, NULL);
    if (thread->recorder->has_write_leases)
        objects_close_unused(thread->recorder);
}

int exit_pass_stop(struct thread *thread, struct ending ending) {
    TRY(lost_stores_record(thread));
    TRY(record_change_of_id(thread));
    bool leaves_early =
        ending.is_alone && thread->id == thread->process->id && has_living_siblings(thread);
    struct tracefmt_event *event =
        draft_begin(thread, leaves_early ? TRACEFMT_EVENT_SYSCALL_EXIT : TRACEFMT_EVENT_EXIT,
                    TRACEFMT_REACH_NOWHERE);
    event->code = leaves_early ? thread->call.shown_number : 0;
    event->result = leaves_early ? 0 : (int64_t)ending.status;
    exit_find_parting_writes(thread, identity_of_thread);
    exit_draft_parting_writes(thread);
    TRY(draft_commit(thread->recorder));
    relation_release_tracees(thread);
    thread->state = leaves_early ? THREAD_LEFT_EARLY : THREAD_ENDED;
    if (!leaves_early)
        leave_space(thread);
    task_let_exit(thread->task);
    return 0;
}

int exit_record_death(struct thread *thread) {
    struct recorder *recorder = thread->recorder;
    struct task *task = thread->task;
    relation_release_tracees(thread);
    relation_follow_death(thread);
    thread_release_others(thread);
    if (thread->state != THREAD_ENDED) {
        /* If it has slipped past its exit stop, its parting writes went unseen. */
        thread->stores_lost = thread->state <= THREAD_DYING;
        TRY(lost_stores_record(thread));
        TRY(record_change_of_id(thread));
        draft_begin(thread, TRACEFMT_EVENT_EXIT, TRACEFMT_REACH_NOWHERE)->result =
            thread->task->status;
        TRY(draft_commit(recorder));
    }
    if (thread->id == thread->process->id)
        thread->process->wait_status = task->status;
    task->space->ended_users -= thread->state == THREAD_ENDED;
    thread_remove(thread);
    tracer_remove(task);
    if (recorder->has_write_leases)
        objects_close_unused(recorder);
    return 0;
}

int exit_record_replaced_leader(const struct thread *thread) {
    vec_each (other, &thread->process->threads)
        if (*other != thread && (*other)->id == thread->task->tid &&
            (*other)->task->stop == TASK_DEAD)
            return exit_record_death(*other);
    return 0;
}
