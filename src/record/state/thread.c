#include "record/state/thread.h"

#include <sys/prctl.h>

#include "base/alloc.h"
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
    thread->tracing.pace = PTRACE_CONT;
    thread_choose_stopping_calls(thread);
    if (parent)
        inherit_descriptors(thread, parent, flags);
    else
        thread->process->descriptors = descriptors_create(&recorder->stream_files);
    vec_push(&thread->process->threads, thread);
    vec_push(&recorder->threads, thread);
    DEBUG_LOG("thread %d of process %d begins", thread->id, thread->process->id);
    if (recorder->thread_started)
        recorder->thread_started(thread, parent);
    return thread;
}

void thread_remove(struct thread *thread) {
    struct recorder *recorder = thread->recorder;
    struct process *process = thread->process;
    size_t index = vec_take_out(&recorder->threads, thread);
    recorder->next_turn -= recorder->next_turn > index;
    engine_remove_task(recorder->engine, thread->task);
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
    process_free(process);
}

struct thread *thread_find(const struct recorder *recorder, pid_t id) {
    const struct task *task = map_get_pointer(&recorder->tracer.tasks, id);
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

bool thread_has_work(const struct thread *thread) {
    return thread_is_ending(thread) ||
           (thread->state < THREAD_DYING && thread->task->stop != TASK_RUNNING &&
            !thread->tracing.is_halted && thread->call.phase != CALL_FETCHING);
}

void thread_doom(struct thread *thread) {
    if (thread->state < THREAD_DYING)
        thread->state = THREAD_DYING;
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
    return count - (count > 0 && thread->recorder->tracer.batches);
}
