#include "record/state/thread.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/error.h"
#include "engine/shortcut.h"
#include "record/state/queue.h"
#include "record/state/recorder.h"
#include "record/state/scratch.h"
#include "syscall/seccomp.h"
#include "tracee/procfs.h"

static void inherit_descriptors(struct thread *thread, const struct thread *parent,
                                uint64_t flags) {
    struct descriptors *table = thread_descriptors(parent);
    if (!(flags & CLONE_THREAD))
        thread->process->descriptors = descriptors_inherit(table, flags & CLONE_FILES);
    else if (!(flags & CLONE_FILES) || parent->own_descriptors)
        thread->own_descriptors = descriptors_inherit(table, flags & CLONE_FILES);
}

struct thread *thread_add(struct recorder *recorder, struct task *task, struct thread *parent,
                          uint64_t flags) {
    struct thread *thread = task->owner = alloc_zeroed(sizeof *thread);
    thread->recorder = recorder;
    thread->lane = parent ? parent->lane : recorder_first_lane(recorder);
    thread->process = parent && flags & CLONE_THREAD
                          ? parent->process
                          : process_create(task->tid, parent ? parent->process : NULL);
    thread->task = task;
    thread->id = task->tid;
    thread->call.kept_fd = -1;
    thread->affinity = parent ? parent->affinity : recorder->allowed_cpus;
    thread->no_new_privs =
        parent ? parent->no_new_privs : prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1;
    thread->filters = parent ? seccomp_hold(parent->filters) : NULL;
    if (parent && !(flags & CLONE_VM))
        thread->rseq = parent->rseq;
    thread->tracing.pace = PTRACE_CONT;
    thread_choose_stopping_calls(thread);
    if (parent)
        inherit_descriptors(thread, parent, flags);
    else
        thread->process->descriptors = descriptors_create(&recorder->stream_files);
    vec_push(&thread->process->threads, thread);
    thread->process->is_doomed = false;
    vec_push(&recorder->threads, thread);
    queue_add(thread, RANK_WOKEN);
    DEBUG_LOG("thread %d of process %d begins", thread->id, thread->process->id);
    if (recorder->thread_started)
        recorder->thread_started(thread, parent);
    return thread;
}

void thread_remove(struct thread *thread) {
    struct recorder *recorder = thread->recorder;
    struct lane *lane = thread->lane;
    struct process *process = thread->process;
    vec_take_out(&recorder->threads, thread);
    if (thread->is_tended)
        vec_take_out(&recorder->tended, thread);
    queue_remove(thread);
    if (lane->current == thread)
        lane->current = NULL;
    thread->task->owner = NULL;
    scratch_give_back(thread->task->space, &thread->room);
    engine_remove_task(lane->engine, thread->task);
    scratch_release(thread);
    descriptors_release(thread->own_descriptors);
    seccomp_release(thread->filters);
    syscall_plan_free(&thread->call.plan);
    release_descriptor(&thread->call.kept_fd);
    vec_free(&thread->parting_writes);
    vec_free(&thread->vector_state);
    vec_free(&thread->tracing.tracees);
    vec_free(&thread->tracing.deaths);
    vec_free(&thread->tracing.vector_state);
    traps_free(&thread->tracing.traps);
    free(thread->edited.text);
    vec_take_out(&process->threads, thread);
    free(thread);
    if (process->threads.count > 0)
        return;
    if (process == recorder->first) {
        recorder->outcome->wait_status = process->wait_status;
        recorder->first = NULL;
    }
    vec_each (each, &recorder->lanes) {
        if ((*each)->departure.process == process)
            (*each)->departure.process = NULL;
        if ((*each)->chatter.process == process)
            (*each)->chatter.process = NULL;
    }
    process_free(process);
}

struct thread *thread_find(const struct recorder *recorder, pid_t id) {
    const struct task *task = recorder_find_task(recorder, id);
    struct thread *thread = task ? task->owner : NULL;
    return thread && thread->state < THREAD_DYING ? thread : NULL;
}

void thread_choose_stopping_calls(struct thread *thread) {
    static const struct call_set all = {{[0 ... sizeof all.bits - 1] = UINT8_MAX}};
    thread->task->stopping_calls = thread->tracing.tracer ? &all : &thread->process->stopping_calls;
}

bool thread_is_ending(const struct thread *thread) {
    const struct tracing *tracing = &thread->tracing;
    return thread->task->stop == TASK_DEAD || (thread->task->stop == TASK_EXITING &&
                                               !(tracing->is_halted && tracing->halt == HALT_EXIT));
}

/* Of the futex calls, only the waits for a priority-inheriting lock both block and write. */
bool thread_awaits_inherited_lock(const struct thread *thread) {
    return thread->state == THREAD_IN_CALL && thread->call.made.number == SYS_futex &&
           thread->call.may_block && thread->call.plan.buffers.count > 0;
}

bool thread_needs_tending(const struct thread *thread) {
    const struct call *call = &thread->call;
    return thread->state == THREAD_UNRECORDED || thread_awaits_inherited_lock(thread) ||
           (thread->state == THREAD_IN_CALL &&
            (call->muffled || call->deadline_ns || call->stream || call->phase == CALL_FETCHING ||
             (call_is(thread, HOOK_WAIT) && call->issued.number == SYS_pause)));
}

void thread_tend(struct thread *thread) {
    if (!thread->is_tended)
        vec_push(&thread->recorder->tended, thread);
    thread->is_tended = true;
}

/* The current thread may be half way into its call. */
void threads_end_needless_tending(struct recorder *recorder) {
    size_t kept = 0;
    vec_each (thread, &recorder->tended)
        if (((*thread)->is_tended =
                 *thread == (*thread)->lane->current || thread_needs_tending(*thread)))
            recorder->tended.items[kept++] = *thread;
    recorder->tended.count = kept;
}

bool thread_is_like_its_space(const struct thread *thread) {
    const struct process *process = thread->process;
    return process->threads.count == thread->task->space->users && !thread->own_descriptors &&
           process->descriptors->users == 1 && !thread->filters && !thread->is_strict;
}

int thread_wait_to_be_alone(struct thread *thread) {
    TRY(lane_stand(thread->lane, STANDING_ALONE, SHORTEST_SLICE_NS));
    return thread->state < THREAD_DYING ? 0 : error_set(ESRCH, "thread %d was killed", thread->id);
}

bool thread_awaits_move(const struct thread *thread) {
    return thread->lane->departure.process == thread->process && thread->state == THREAD_READY &&
           thread->call.phase != CALL_INTERRUPTED && !thread->adrift && !thread->task->is_away &&
           thread->task->stop != TASK_RUNNING;
}

bool thread_has_work(const struct thread *thread) {
    return thread_is_ending(thread) ||
           (thread->state < THREAD_DYING &&
            (thread->task->stop != TASK_RUNNING ||
             shortcut_is_on_bench(thread->lane->engine, thread->task)) &&
            !thread_awaits_move(thread) && !thread->tracing.is_halted &&
            thread->call.phase != CALL_FETCHING);
}

int thread_recall_siblings(struct thread *thread) {
    vec_each (sibling, &thread->recorder->threads) {
        struct task *task = (*sibling)->task;
        if (task->space != thread->task->space)
            continue;
        int status = task->is_away ? task_recall(task) : 0;
        TRY(status == -ESRCH ? 0 : status);
        if ((*sibling)->call.phase != CALL_AWAY)
            scratch_give_back(task->space, &(*sibling)->room);
    }
    return 0;
}

void thread_doom(struct thread *thread) {
    if (thread->state < THREAD_DYING)
        thread->state = THREAD_DYING;
}

void thread_forget(struct thread *thread) {
    struct task *task = thread->task;
    task->stop = TASK_DEAD;
    thread_release_others(thread);
    thread_remove(thread);
    tracer_remove(task);
}

void thread_release_others(struct thread *thread) {
    if (thread->recorder->thread_ended)
        thread->recorder->thread_ended(thread);
}

const struct outline_space *thread_traced_space(const struct thread *thread) {
    const struct recorder *recorder = thread->recorder;
    const struct outline_thread *known =
        recorder->writer ? outline_thread_at(&recorder->outline, thread->id, UINT64_MAX) : NULL;
    return known ? known->space : NULL;
}

struct descriptors *thread_descriptors(const struct thread *thread) {
    return thread->own_descriptors ? thread->own_descriptors : thread->process->descriptors;
}

void thread_unshare_descriptors(struct thread *thread, bool has_execed) {
    struct descriptors *copy = descriptors_inherit(thread_descriptors(thread), false);
    descriptors_release(thread->own_descriptors);
    thread->own_descriptors = has_execed ? NULL : copy;
    if (has_execed) {
        descriptors_release(thread->process->descriptors);
        thread->process->descriptors = copy;
    }
}

/* The file at the top would add up the counts of all the process's threads. */
char *thread_read_status(const struct thread *thread) {
    AUTO_FREE char *name = alloc_printf("task/%d/status", thread->task->tid);
    return procfs_read(thread->task->tid, name, NULL);
}

bool thread_has_capability(const struct thread *thread, int capability) {
    AUTO_FREE char *status = thread_read_status(thread);
    return procfs_field(status, "CapEff:", 16) >> capability & 1;
}

uint64_t thread_count_filters(const struct thread *thread, const char *status) {
    uint64_t count = procfs_field(status, "Seccomp_filters:", 10);
    const struct tracer *tracer = thread->task->tracer;
    return count - (count > 0 && tracer->batches && !tracer->uses_beacon);
}
