#include "record/life/unrecorded.h"

#include "base/alloc.h"
#include "base/error.h"
#include "record/events/draft.h"
#include "record/life/image.h"
#include "record/signals/relay.h"

/* Without PTRACE_O_TRACEEXEC too, a seized task gets no SIGTRAP at an exec. */
#define OPTIONS ((void *)PTRACE_O_EXITKILL)

static void pass_stop(struct task *task) {
    int signal = task->stop == TASK_SIGNALLED ? WSTOPSIG(task->status) : 0;
    bool stays = task->stop == TASK_TRAPPED && task->group_stopped;
    if (signal)
        relay_note_received(((struct thread *)task->owner)->recorder, signal);
    ptrace(stays ? PTRACE_LISTEN : PTRACE_CONT, task->tid, 0, (long)signal);
    task->stop = TASK_RUNNING;
}

/* None of it asks for more than the process has. */
void unrecorded_apply_settings(const struct thread *thread) {
    pid_t tid = thread->task->tid;
    sched_setaffinity(tid, sizeof thread->affinity, &thread->affinity);
    for (int resource = 0; resource < RLIM_NLIMITS; resource++)
        if (thread->process->limits.resources >> resource & 1)
            prlimit(tid, resource, &thread->process->limits.of[resource], NULL);
}

int unrecorded_let_go(struct thread *thread, const char *reason) {
    struct task *task = thread->task;
    TRY(task_ptrace(task, PTRACE_SETOPTIONS, 0, OPTIONS));
    AUTO_FREE char *path = image_record_empty(thread, TRACEFMT_IMAGE_UNRECORDED);
    draft_warn(thread->recorder,
               "%s runs outside the recording, since it %s; replay will not show what it or its "
               "children print",
               path, reason);
    engine_remove_task(thread->lane->engine, task);
    unrecorded_apply_settings(thread);
    TRY(task_resume(task, RUN_FREELY, 0));
    task->attend = pass_stop;
    thread->state = THREAD_UNRECORDED;
    return 0;
}

/* An exec by another of its threads replaces the one that we trace, and nothing reports that. */
void unrecorded_review(const struct thread *thread) {
    struct task *task = thread->task;
    if (thread->state == THREAD_UNRECORDED && task->stop != TASK_DEAD && tracer_has_lost(task) &&
        ptrace(PTRACE_SEIZE, task->tid, 0, OPTIONS) != 0)
        tracer_give_up(task, 0); /* As the kernel has it for a replaced thread. */
}
