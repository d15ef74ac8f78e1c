#include "record/signals/muffle.h"

#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "record/state/identity.h"
#include "tracee/procfs.h"
#include "tracee/shield.h"

enum {
    STORM_SIGNALS = 4,      /* So many in a row, */
    STORM_TICKS = 1 << 12,  /* each so soon after the thread had set out. */
    RESPITE_TICKS = 1 << 19 /* Or until the period ends. */
};

static uint64_t ignored_signals(const struct thread *thread) {
    struct process *process = thread->process;
    if (!process->ignored_signals) {
        AUTO_FREE char *status = thread_read_status(thread);
        process->ignored_signals = (procfs_field(status, "SigIgn:", 16) | HARMLESS_SIGNALS) &
                                   ~procfs_field(status, "SigCgt:", 16);
    }
    return process->ignored_signals | process->ignored_traps;
}

/* Another process in the same memory may share the actions too. */
static void forget_ignored_signals(const struct thread *thread) {
    thread->process->ignored_signals = 0;
    if (thread->task->space->users > thread->process->threads.count)
        vec_each (other, &thread->recorder->threads)
            if ((*other)->task->space == thread->task->space)
                (*other)->process->ignored_signals = 0;
}

/* Setting the mask would make the kernel forget the one that such a call is to put back. */
static bool brings_own_mask(const struct syscall_call *call) {
    static const struct {
        uint64_t number;
        int argument;
    } masks[] = {{SYS_rt_sigsuspend, 0},
                 {SYS_ppoll, 3},
                 {SYS_pselect6, 5},
                 {SYS_epoll_pwait, 4},
                 {SYS_epoll_pwait2, 4}};
    for (size_t i = 0; i < ARRAY_LENGTH(masks); i++)
        if (masks[i].number == call->number)
            return call->arguments[masks[i].argument];
    return false;
}

/* These frequent ones lose nothing by being made again. */
static bool restarts_exactly(const struct syscall_call *call) {
    return call->number == SYS_futex || call->number == SYS_wait4 || call->number == SYS_pause ||
           call->number == SYS_poll;
}

static uint64_t signals_to_block(struct thread *thread) {
    const struct call *call = &thread->call;
    /* A fork starts again for as long as any signal is pending. */
    if (call->plan.row->hook == HOOK_CLONE)
        return muffle_respite(thread);
    if ((!call->plan.blocks && call->made.number != SYS_getrandom) || brings_own_mask(&call->made))
        return 0;
    uint64_t respite = call->made.number == SYS_pause ? 0 : muffle_respite(thread);
    return respite | (restarts_exactly(&call->made) ? 0 : ignored_signals(thread));
}

int muffle_begin_call(struct thread *thread) {
    struct call *call = &thread->call;
    uint64_t blocked = signals_to_block(thread);
    if (!blocked)
        return 0;
    TRY(task_ptrace(thread->task, PTRACE_GETSIGMASK, sizeof call->own_mask, &call->own_mask));
    call->muffled = blocked & ~call->own_mask;
    blocked |= call->own_mask;
    return task_ptrace(thread->task, PTRACE_SETSIGMASK, sizeof blocked, &blocked);
}

int muffle_clear_child(const struct thread *parent, struct task *child) {
    uint64_t mask = parent->call.own_mask;
    return parent->call.muffled ? task_ptrace(child, PTRACE_SETSIGMASK, sizeof mask, &mask) : 0;
}

int muffle_end_call(struct thread *thread) {
    int status = muffle_clear_child(thread, thread->task);
    thread->call.muffled = 0;
    return status;
}

static void start_respite(struct thread *thread) {
    thread->respite.end_ticks = thread->task->ticks + RESPITE_TICKS;
    thread->respite.period = tracer_periods();
}

/* The respite is for the code that the handler goes back to, by a return or by siglongjmp. Other
 * code that sets its mask may count on getting what is pending. */
void muffle_note_call(struct thread *thread, uint64_t number) {
    if (number == SYS_rt_sigaction || number == SYS_execve || number == SYS_execveat)
        forget_ignored_signals(thread);
    if (number != SYS_rt_sigreturn && number != SYS_rt_sigprocmask)
        return;
    if (number == SYS_rt_sigreturn || thread->respite.in_handler)
        start_respite(thread);
    else
        thread->respite.signals = 0;
    thread->respite.in_handler = false;
}

void muffle_note_handler(struct thread *thread) {
    forget_ignored_signals(thread);
    thread->respite.in_handler = true;
}

/* What a thread of the recording sends comes no faster than that thread runs. */
static bool can_outpace_us(const struct thread *thread, const siginfo_t *info) {
    uint64_t timers = signal_bit(SIGALRM) | signal_bit(SIGVTALRM) | signal_bit(SIGPROF);
    if (info->si_code == SI_TIMER ||
        (info->si_code == SI_KERNEL && signal_bit(info->si_signo) & timers))
        return true;
    return info->si_code <= 0 && !identity_find(thread, info->si_pid);
}

void muffle_note_signal(struct thread *thread, const siginfo_t *info) {
    struct respite *respite = &thread->respite;
    bool is_soon = thread->task->ticks - thread->logged_ticks < STORM_TICKS;
    respite->in_a_row = is_soon ? respite->in_a_row + 1 : 0;
    if (respite->in_a_row < STORM_SIGNALS || !can_outpace_us(thread, info))
        return;
    /* Buffered, it would see the mask that we have set. */
    process_stop_call(thread->process, SYS_rt_sigprocmask);
    respite->signals |= signal_bit(info->si_signo);
    start_respite(thread);
}

uint64_t muffle_respite(struct thread *thread) {
    struct respite *respite = &thread->respite;
    bool is_over = thread->task->ticks >= respite->end_ticks || respite->period != tracer_periods();
    return is_over ? 0 : respite->signals;
}

void muffle_review(struct thread *thread) {
    const struct call *call = &thread->call;
    if (thread->state != THREAD_IN_CALL || thread->task->stop != TASK_RUNNING || !call->may_block ||
        call->woken)
        return;
    if ((call->muffled && (call->muffled & ~signals_to_block(thread))) ||
        (call->deadline_ns && clock_now_ns() >= call->deadline_ns))
        call_wake(thread);
}
