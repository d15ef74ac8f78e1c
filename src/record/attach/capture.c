#include "record/attach/capture.h"

#include <errno.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "record/attach/bedtime.h"
#include "record/attach/sleepers.h"
#include "record/signals/sequences.h"
#include "tracee/procfs.h"
#include "tracee/seize.h"
#include "tracee/shield.h"

enum { PATIENCE_SECONDS = 5, CODE_SEGMENT_64 = 0x33 };

struct thread *capture_add_thread(struct recorder *recorder, pid_t id) {
    struct thread *leader = recorder->first ? recorder->first->threads.items[0] : NULL;
    struct task *task = tracer_adopt(&recorder_first_lane(recorder)->tracer, id);
    task->stop = TASK_RUNNING;
    task->space = leader ? space_inherit(leader->task->space, true) : space_create();
    struct thread *thread = thread_add(recorder, task, leader, CLONE_THREAD | CLONE_FILES);
    thread->state = THREAD_FREE;
    recorder->first = thread->process;
    return thread;
}

static int note_stop(struct thread *thread) {
    struct task *task = thread->task;
    TRY(task_fetch_registers(task));
    registers_from_kernel(&task->registers, &task->kernel);
    thread->state = THREAD_READY;
    sleepers_note(thread);
    sched_getaffinity(task->tid, sizeof thread->affinity, &thread->affinity);
    if (task->kernel.cs != CODE_SEGMENT_64)
        return error_set(ENOEXEC, "it is a 32-bit program, and reprise records only x86-64 ones");
    return sequences_find(thread);
}

/* A signal that comes first is delivered, and its stop has used up the interrupt. */
static int await_stop(struct thread *thread) {
    struct task *task = thread->task;
    uint64_t deadline_ns = clock_now_ns() + PATIENCE_SECONDS * (uint64_t)NS_PER_SECOND;
    while (task->stop != TASK_TRAPPED) {
        if (task->stop == TASK_DEAD)
            return error_set(ESRCH, "it has exited");
        if (task->stop == TASK_SIGNALLED) {
            ptrace(PTRACE_INTERRUPT, task->tid, 0, 0);
            ptrace(PTRACE_CONT, task->tid, 0, (long)WSTOPSIG(task->status));
            task->stop = TASK_RUNNING;
        }
        if (clock_now_ns() > deadline_ns)
            return error_hint(
                error_set(ETIME, "thread %d has not stopped in %d s", task->tid, PATIENCE_SECONDS),
                "try again once it has left its uninterruptible call");
        TRY(tracer_wait(task->tracer, task));
    }
    return note_stop(thread);
}

int capture_let_run(struct thread *thread) {
    enum { MOMENT_US = 500 };
    TRY(task_resume(thread->task, RUN_FREELY, 0));
    thread->state = THREAD_FREE;
    usleep(MOMENT_US);
    TRY(task_ptrace(thread->task, PTRACE_INTERRUPT, 0, NULL));
    return await_stop(thread);
}

static int seize(struct thread *thread) {
    TRY(seize_thread(thread->id, PTRACE_O_TRACESYSGOOD));
    bedtime_find(thread->id, &thread->call.wait_start_ns, &thread->sleeps);
    return task_ptrace(thread->task, PTRACE_INTERRUPT, 0, NULL);
}

static int seize_newcomers(struct thread *leader) {
    struct recorder *recorder = leader->recorder;
    AUTO_FREE char *path = alloc_printf("/proc/%d/task", leader->id);
    DIR *folder = opendir(path);
    if (!folder)
        return error_from_errno("cannot list %s", path);
    int status = 0;
    for (pid_t id; status == 0 && (id = procfs_next_number(folder)) >= 0;) {
        if (map_get(&recorder_first_lane(recorder)->tracer.tasks, id))
            continue;
        struct thread *thread = capture_add_thread(recorder, id);
        if ((status = seize(thread)) < 0)
            thread_forget(thread);
        status = status == -ESRCH ? 0 : status;
    }
    closedir(folder);
    return status;
}

/* Returns the first failure, but goes on: only a thread that has stopped can be let go. */
static int await_all(struct thread *leader) {
    struct recorder *recorder = leader->recorder;
    int failure = 0;
    for (size_t i = recorder->threads.count; i-- > 0;) {
        struct thread *thread = recorder->threads.items[i];
        int status = thread->state == THREAD_FREE ? await_stop(thread) : 0;
        if (status == -ESRCH && thread != leader)
            thread_forget(thread);
        else
            failure = failure ?: status;
    }
    return failure;
}

/* A listing can miss threads while others exit, so the kernel's count has the last word. */
int capture_threads(struct thread *leader) {
    enum { THREADS_FIELD = 20, MOST_ROUNDS = 1000 };
    struct recorder *recorder = leader->recorder;
    if (leader->state == THREAD_FREE)
        TRY(seize(leader));
    for (int round = 0;; round++) {
        int status = seize_newcomers(leader);
        TRY(await_all(leader) ?: status);
        AUTO_FREE char *stat = procfs_read(leader->id, "stat", NULL);
        if (procfs_stat_field(stat, THREADS_FIELD) == recorder->threads.count)
            break;
        if (round == MOST_ROUNDS)
            return error_set(EBUSY, "one of its threads can be neither traced nor waited for");
        sched_yield();
    }
    AUTO_FREE char *status = thread_read_status(leader);
    leader->process->ignored_traps = procfs_field(status, "SigIgn:", 16) & TRAP_SIGNALS;
    return 0;
}
