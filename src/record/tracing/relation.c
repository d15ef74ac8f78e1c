#include "record/tracing/relation.h"

#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "engine/shortcut.h"
#include "record/state/debug_traps.h"
#include "record/state/identity.h"
#include "record/tracing/halts.h"
#include "record/tracing/notices.h"
#include "tracee/procfs.h"
#include "tracee/shield.h"

void relation_refresh(struct thread *tracee) {
    struct tracing *tracing = &tracee->tracing;
    AUTO_FREE char *status = tracee->task->stop == TASK_DEAD ? NULL : thread_read_status(tracee);
    if (!status)
        return;
    tracing->news.id = identity_in_status(status, "\nNSpid:", tracing->tracer_depth);
    tracing->news.group = identity_in_status(status, "\nNSpgid:", tracing->tracer_depth);
    tracing->news.real_id = tracee->task->tid;
    tracing->news.user = procfs_field(status, "Uid:", 10);
    tracing->own_id = identity_in_status(status, "\nNSpid:", SIZE_MAX);
    tracing->parent_reaps =
        tracee->task->tid == tracee->process->id &&
        (pid_t)procfs_field(status, "PPid:", 10) == tracing->tracer->process->id;
}

void relation_attach(struct thread *tracer, struct thread *tracee, bool seizes, unsigned options) {
    struct tracing *tracing = &tracee->tracing;
    vec_push(&tracer->tracing.tracees, tracee);
    tracer->recorder->has_tracers = true;
    tracer->recorder->lanes_are_tied |= tracer->lane != tracee->lane;
    shortcut_stop_call(tracer->recorder->engine, SYS_wait4);
    if (tracee->task->is_away) /* It fails only for a task that has been killed. */
        task_recall(tracee->task);
    tracing->tracer = tracer;
    tracing->tracer_depth = identity_depth(tracer);
    tracing->sender_id =
        identity_depth(tracee) == tracing->tracer_depth ? identity_of_thread(tracer) : 0;
    tracing->is_seized = seizes;
    tracing->options = options;
    tracing->pace = PTRACE_CONT;
    tracing->has_left_group_stop = false;
    if (tracing->halt == HALT_NONE)
        tracing->call_number =
            tracee->state == THREAD_IN_CALL ? (int64_t)tracee->call.shown_number : -1;
    thread_choose_stopping_calls(tracee);
    relation_refresh(tracee);
    if (tracee->state == THREAD_STOPPED) /* To report that stop. */
        call_wake(tracee);
}

void relation_detach(struct thread *tracee, int signal) {
    struct tracing *tracing = &tracee->tracing;
    vec_take_out(&tracing->tracer->tracing.tracees, tracee);
    halts_let_go(tracee, PTRACE_CONT, tracing->is_halted ? signal : tracing->signal);
    tracing->tracer = NULL;
    tracing->options = 0;
    tracing->is_listening = tracing->has_left_group_stop = false;
    tracing->due &= DUE_DEBUG_TRAP | DUE_EXEC_SIGTRAP | DUE_SIGSTOP; /* Those are signals. */
    thread_choose_stopping_calls(tracee);
}

struct thread *relation_find_parent(const struct thread *thread) {
    AUTO_FREE char *status = thread_read_status(thread);
    pid_t parent = (pid_t)procfs_field(status, "PPid:", 10);
    struct thread *found = NULL;
    vec_each (other, &thread->recorder->threads)
        if ((*other)->process->id == parent && (*other)->state < THREAD_DYING &&
            (!found || (*other)->id == thread->process->forked_by))
            found = *other;
    return found;
}

int relation_follow_spawn(struct thread *parent, struct thread *child, uint64_t flags) {
    struct tracing *tracing = &parent->tracing;
    bool signals_exit = parent->call.made.number != SYS_clone || (flags & CSIGNAL) == SIGCHLD;
    int event = flags & CLONE_VFORK ? PTRACE_EVENT_VFORK
                : signals_exit      ? PTRACE_EVENT_FORK
                                    : PTRACE_EVENT_CLONE;
    child->tracing.has_trap_flag = tracing->has_trap_flag;
    if (!(flags & CLONE_THREAD)) {
        child->process->forked_by = flags & CLONE_PARENT ? parent->process->forked_by : parent->id;
        child->process->signals_exit = signals_exit;
    }
    if (!tracing->tracer)
        return 0;
    if ((flags & CLONE_UNTRACED) || !halts_wants_event(parent, event))
        event = 0;
    if (event || (flags & CLONE_PTRACE)) {
        relation_attach(tracing->tracer, child, tracing->is_seized, tracing->options);
        child->tracing.call_number = (int64_t)parent->call.shown_number;
        child->tracing.stop_code = SI_USER;
        halts_request(child, tracing->is_seized ? DUE_INTERRUPT : DUE_SIGSTOP);
    }
    AUTO_FREE char *status = thread_read_status(child);
    tracing->last_child = identity_in_status(status, "\nNSpid:", tracing->tracer_depth);
    tracing->due |= flags & CLONE_VFORK ? DUE_VFORK_DONE : 0;
    return event;
}

void relation_follow_exec(struct thread *thread) {
    struct tracing *tracing = &thread->tracing;
    debug_traps_follow_exec(thread);
    thread->process->child_action = CHILD_ACTION_UNKNOWN;
    thread->process->signals_exit = true;
    if (!tracing->tracer)
        return;
    tracing->former_id = tracing->news.id;
    relation_refresh(thread);
    if (halts_wants_event(thread, PTRACE_EVENT_EXEC))
        tracing->due |= DUE_EXEC;
    else if (!tracing->is_seized)
        tracing->due |= DUE_EXEC_SIGTRAP;
}

void relation_follow_sigcont(struct process *receiver) {
    vec_each (thread, &receiver->threads)
        if ((*thread)->tracing.tracer && (*thread)->tracing.is_seized &&
            !(*thread)->tracing.is_listening)
            halts_request(*thread, DUE_CONTINUED);
}

/* The signal of a stop is lost once the tracer has waited for it. */
void relation_release_tracees(struct thread *tracer) {
    while (tracer->tracing.tracees.count > 0) {
        struct thread *tracee = tracer->tracing.tracees.items[0];
        const struct tracing *tracing = &tracee->tracing;
        if ((tracing->options & PTRACE_O_EXITKILL) && tracee->task->stop != TASK_DEAD)
            kill(tracee->task->tid, SIGKILL);
        relation_detach(tracee, tracing->halt == HALT_SIGNAL ? tracing->news.status : 0);
    }
}

static bool was_replaced(const struct thread *leader) {
    vec_each (other, &leader->process->threads)
        if (*other != leader && (*other)->task->tid == leader->task->tid)
            return true;
    return false;
}

/* The kernel keeps no zombie for a parent that ignores SIGCHLD, as it would for a tracer. */
static bool kernel_tells_tracer(const struct thread *thread) {
    if (!thread->tracing.parent_reaps)
        return false;
    AUTO_FREE char *status = thread_read_status(thread->tracing.tracer);
    return !thread->process->signals_exit ||
           !(procfs_field(status, "SigIgn:", 16) & signal_bit(SIGCHLD));
}

/* A tracer that had no child when its wait began may have been given this one since. */
static void wake_childless_tracers(const struct recorder *recorder) {
    vec_each (thread, &recorder->tended)
        if (call_is(*thread, HOOK_WAIT) && (*thread)->call.issued.number == SYS_pause)
            call_wake(*thread);
}

void relation_follow_death(struct thread *thread) {
    struct thread *tracer = thread->tracing.tracer;
    if (thread->id == thread->process->id)
        wake_childless_tracers(thread->recorder);
    if (!tracer)
        return;
    int status = thread->task->status;
    struct child_news news = thread->tracing.news;
    news.code = WIFEXITED(status) ? CLD_EXITED : WCOREDUMP(status) ? CLD_DUMPED : CLD_KILLED;
    news.status = WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status);
    bool is_news = !was_replaced(thread) && !kernel_tells_tracer(thread);
    relation_detach(thread, 0);
    if (is_news) {
        vec_push(&tracer->tracing.deaths, news);
        notices_send(tracer, &news);
    }
}
