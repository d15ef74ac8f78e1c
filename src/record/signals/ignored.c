#include "record/signals/ignored.h"

#include <errno.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/error.h"
#include "record/signals/muffle.h"
#include "record/signals/relay.h"
#include "record/state/identity.h"
#include "tracee/layout.h"
#include "tracee/procfs.h"
#include "tracee/shield.h"

/* Of `signals`. The first process of a pid namespace ignores all that it has no handler for. */
static uint64_t ignored_among(const struct thread *thread, const char *status, uint64_t signals) {
    signals &= ~procfs_field(status, "SigCgt:", 16);
    uint64_t ignored = signals & (procfs_field(status, "SigIgn:", 16) |
                                  thread->process->ignored_traps | HARMLESS_SIGNALS);
    return ignored != signals && identity_of_process(thread) == 1 ? signals : ignored;
}

bool ignored_includes(const struct thread *thread, const char *status, const siginfo_t *info) {
    uint64_t bit = signal_bit(info->si_signo);
    if (signal_is_fault(info))
        return (procfs_field(status, "SigIgn:", 16) | thread->process->ignored_traps) & bit;
    /* A sender outside the pid namespace, which shows as 0, can stop or kill even the first. */
    bool is_forced = info->si_signo == SIGKILL || (info->si_signo == SIGSTOP && !info->si_pid);
    return !is_forced && ignored_among(thread, status, bit);
}

void ignored_hush_call(struct thread *thread) {
    AUTO_FREE char *status = thread_read_status(thread);
    thread->call.hushed = ignored_among(thread, status, UINT64_MAX);
}

/* A signal for the process is judged by its leader's mask. */
bool ignored_on_arrival(const struct thread *thread, const siginfo_t *info) {
    uint64_t bit = signal_bit(info->si_signo);
    if (thread->tracing.tracer)
        return false;
    AUTO_FREE char *status = thread_read_status(thread);
    if (!status || (procfs_field(status, "SigBlk:", 16) & bit) ||
        !ignored_includes(thread, status, info))
        return false;
    AUTO_FREE char *leader = procfs_read(thread->process->id, "status", NULL);
    return info->si_code == SI_TKILL || !(procfs_field(leader, "SigBlk:", 16) & bit);
}

void ignored_note_taken(struct thread *thread, int signal, bool is_ignored) {
    thread->process->needless_signals += is_ignored || signal == SIGCONT;
    relay_note_received(thread->recorder, signal);
}

static bool has_pending(const struct task *task, uint32_t queue) {
    struct __ptrace_peeksiginfo_args query = {.flags = queue, .nr = 1};
    return task_ptrace(task, PTRACE_PEEKSIGINFO, (uintptr_t)&query, &(siginfo_t){0}) > 0;
}

bool ignored_may_have_woken(const struct thread *thread) {
    return call_was_disturbed(thread) || has_pending(thread->task, PTRACE_PEEKSIGINFO_SHARED) ||
           has_pending(thread->task, 0);
}

/* Runs the thread up to a call of ours, unless one of `signals` stops it first. */
static int let_one_through(struct thread *thread, uint64_t signals) {
    struct task *task = thread->task;
    struct tracefmt_registers registers = task->registers;
    registers.pc = task_low(task, STUB_SYSCALL);
    registers.general[RAX] = SYS_getpid;
    AUTO_SHIELD(shield);
    TRY(shield_raise(&shield, task, SHIELD_ALL_SIGNALS & ~signals));
    TRY(task_run(task, &registers, RUN_TO_CALL, false));
    if (task->stop == TASK_SIGNALLED && (signals & signal_bit(task->signal.si_signo))) {
        ignored_note_taken(thread, task->signal.si_signo, true);
        muffle_note_signal(thread, &task->signal);
    }
    return 0;
}

static uint64_t deliverable(const char *status) {
    return (procfs_field(status, "SigPnd:", 16) | procfs_field(status, "ShdPnd:", 16)) &
           ~procfs_field(status, "SigBlk:", 16);
}

int ignored_shrug_off(struct thread *thread) {
    struct task *task = thread->task;
    AUTO_FREE char *status = thread_read_status(thread);
    uint64_t pending = deliverable(status);
    if ((pending && thread->tracing.tracer) ||
        pending != ignored_among(thread, status, pending & ~signal_bit(SIGSTOP)))
        return 0;
    unsigned traps = task->traps; /* A SIGCONT causes one even if it is blocked. */
    TRY(let_one_through(thread, pending & ~muffle_respite(thread)));
    bool was_needless = pending || task->traps != traps || call_was_disturbed(thread);
    call_forget_disturbance(thread);
    return was_needless && !task->group_stopped && !thread->call.was_stopped;
}

/* Leaves `si_signo` 0 unless the call has taken just one. */
static siginfo_t signal_taken(struct thread *thread) {
    const struct syscall_call *call = &thread->call.made;
    struct signalfd_siginfo taken;
    if (call->number == SYS_rt_sigtimedwait && call->result > 0)
        return (siginfo_t){.si_signo = (int)call->result};
    if (call->number != SYS_read || call->result != sizeof taken ||
        !call_descriptor(thread, call->arguments[0]).is_signalfd ||
        !call_read(thread, call->arguments[1], &taken, sizeof taken) || taken.ssi_signo - 1 >= 64)
        return (siginfo_t){0};
    return (siginfo_t){.si_signo = (int)taken.ssi_signo, .si_code = taken.ssi_code};
}

/* Whether a poll has found only signalfds ready, perhaps for an ignored signal. */
static bool has_polled_in_vain(struct thread *thread) {
    const struct syscall_call *call = &thread->call.made;
    if (!thread->recorder->has_signalfds ||
        (call->number != SYS_poll && call->number != SYS_ppoll) || call->result <= 0 ||
        !ignored_may_have_woken(thread))
        return false;
    struct pollfd entry;
    for (uint32_t i = 0; i < (uint32_t)call->arguments[1]; i++)
        if (!call_read(thread, call->arguments[0] + i * sizeof entry, &entry, sizeof entry) ||
            (entry.revents && !call_descriptor(thread, entry.fd).is_signalfd))
            return false;
    AUTO_FREE char *status = thread_read_status(thread);
    return call_was_disturbed(thread) || ignored_among(thread, status, deliverable(status));
}

void ignored_hide_from_call(struct thread *thread) {
    uint64_t number = thread->call.made.number;
    if (number == SYS_signalfd || number == SYS_signalfd4) {
        thread->recorder->has_signalfds = true;
        process_stop_call(thread->process, SYS_poll);
        process_stop_call(thread->process, SYS_ppoll);
    }
    if (has_polled_in_vain(thread)) {
        thread->call.woken = true;
        call_return(thread, -SYSCALL_ERESTARTNOINTR);
    }
    siginfo_t info = signal_taken(thread);
    if (!info.si_signo)
        return;
    bool hides = ignored_on_arrival(thread, &info);
    ignored_note_taken(thread, info.si_signo, hides);
    if (hides)
        call_return(thread, number == SYS_read ? -SYSCALL_ERESTARTSYS : -EINTR);
}
