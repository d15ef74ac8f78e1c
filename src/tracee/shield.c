#include "tracee/shield.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "counter/counter.h"
#include "tracee/tracer.h"

int shield_raise(struct shield *shield, struct task *task, enum shield_kind kind) {
    if (!task->tracer->is_live)
        return 0;
    uint64_t ours = FAULT_SIGNALS | signal_bit(COUNTER_SIGNAL), unblockable = signal_bit(SIGSTOP);
    TRY(task_ptrace(task, PTRACE_GETSIGMASK, sizeof shield->mask, &shield->mask));
    uint64_t held = kind == SHIELD_HOLDING_SIGNALS ? ~signal_bit(SIGKILL) : shield->mask;
    uint64_t mask = held & ~ours & ~unblockable;
    if (mask == shield->mask)
        return 0;
    TRY(task_ptrace(task, PTRACE_SETSIGMASK, sizeof mask, &mask));
    shield->task = task;
    shield->shielded = task->shielded;
    task->shielded |= held & ~mask;
    return 0;
}

void shield_lower(struct shield *shield) {
    struct task *task = shield->task;
    if (!task || task->stop == TASK_DEAD)
        return;
    ptrace(PTRACE_SETSIGMASK, task->tid, sizeof shield->mask, &shield->mask);
    task->shielded = shield->shielded;
    for (uint64_t due = task->swallowed & ~task->shielded; due; due &= due - 1)
        syscall(SYS_tkill, task->tid, __builtin_ctzll(due) + 1);
    task->swallowed &= task->shielded;
    shield->task = NULL;
}

bool shield_swallows(struct task *task) {
    const siginfo_t *info = &task->signal;
    bool sent = info->si_code <= 0 || info->si_signo == SIGSTOP;
    if (!sent || !(task->shielded & signal_bit(info->si_signo)))
        return false;
    task->swallowed |= signal_bit(info->si_signo);
    return true;
}
