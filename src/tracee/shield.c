#include "tracee/shield.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "counter/counter.h"
#include "tracee/procfs.h"
#include "tracee/tracer.h"

#define OUR_SIGNALS (TRAP_SIGNALS | signal_bit(COUNTER_SIGNAL))
#define SWALLOWABLE (OUR_SIGNALS | FAULT_SIGNALS | signal_bit(SIGSTOP))

uint64_t shield_ignored_traps(void) {
    AUTO_FREE char *status = procfs_read(getpid(), "status", NULL);
    return procfs_field(status, "SigIgn:", 16) & TRAP_SIGNALS;
}

int shield_raise(struct shield *shield, struct task *task, uint64_t deferred) {
    if (!task->tracer->is_live)
        return 0;
    TRY(task_ptrace(task, PTRACE_GETSIGMASK, sizeof shield->mask, &shield->mask));
    deferred |= shield->mask;
    uint64_t mask =
        deferred & ~(OUR_SIGNALS | (FAULT_SIGNALS & ~shield->mask) | signal_bit(SIGSTOP));
    if (mask == shield->mask)
        return 0;
    TRY(task_ptrace(task, PTRACE_SETSIGMASK, sizeof mask, &mask));
    shield->task = task;
    shield->shielded = task->shielded;
    task->shielded |= deferred & ~mask;
    return 0;
}

void shield_lower(struct shield *shield) {
    struct task *task = shield->task;
    if (!task || task->stop == TASK_DEAD)
        return;
    task_request(task, PTRACE_SETSIGMASK, sizeof shield->mask, &shield->mask);
    task->shielded = shield->shielded;
    for (uint64_t due = task->swallowed & ~task->shielded; due; due &= due - 1)
        syscall(SYS_tkill, task->tid, __builtin_ctzll(due) + 1);
    task->swallowed &= task->shielded;
    shield->task = NULL;
}

static siginfo_t *original_of(struct task *task, int signal) {
    return &task->swallowed_info[__builtin_popcountll(SWALLOWABLE & (signal_bit(signal) - 1))];
}

void shield_restore_sender(struct task *task, siginfo_t *info) {
    /* A sender outside the task's pid namespace shows as 0. */
    if (info->si_code == SI_TKILL && (info->si_pid == getpid() || info->si_pid == 0) &&
        (SWALLOWABLE & signal_bit(info->si_signo)) && original_of(task, info->si_signo)->si_signo)
        *info = *original_of(task, info->si_signo);
}

bool shield_swallows(struct task *task) {
    siginfo_t *info = &task->signal;
    bool sent = info->si_code <= 0 || info->si_signo == SIGSTOP;
    if (!sent || !(task->shielded & signal_bit(info->si_signo)))
        return false;
    task->swallowed |= signal_bit(info->si_signo);
    shield_restore_sender(task, info);
    *original_of(task, info->si_signo) = *info;
    return true;
}
