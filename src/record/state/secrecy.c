#include "record/state/secrecy.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/error.h"
#include "tracee/inject.h"
#include "tracee/procfs.h"

bool secrecy_prepare(struct thread *thread) {
    int *kept = &thread->task->space->memory_fd;
    if (*kept < 0)
        *kept = procfs_open(thread->task->tid, O_RDWR, "mem");
    return *kept >= 0;
}

void secrecy_update(struct thread *thread, bool dumpable) {
    struct space *space = thread->task->space;
    AUTO_CLOSE int probe = procfs_open(thread->task->tid, O_RDONLY, "maps");
    if (dumpable)
        space->secrecy = SECRECY_NONE;
    else if (probe == -EACCES)
        space->secrecy = SECRECY_KEPT;
}

static int change(struct thread *thread, enum secrecy from, enum secrecy to) {
    struct task *task = thread->task;
    if (task->space->secrecy != from || task->stop == TASK_EXITING)
        return 0;
    TRY(INJECT_STATUS(task, SYS_prctl, PR_SET_DUMPABLE, to == SECRECY_LIFTED));
    task->space->secrecy = to;
    return 0;
}

/* An injected call would undo the registers that these calls have set. */
int secrecy_lift(struct thread *thread) {
    enum syscall_hook hook = thread->call.plan.row->hook;
    if (hook == HOOK_EXEC || hook == HOOK_SIGRETURN || hook == HOOK_ARCH_PRCTL)
        return 0;
    return change(thread, SECRECY_KEPT, SECRECY_LIFTED);
}

int secrecy_restore(struct thread *thread) {
    return change(thread, SECRECY_LIFTED, SECRECY_KEPT);
}

int secrecy_inherit(struct thread *child, const struct thread *parent) {
    if (parent->task->space->secrecy == SECRECY_NONE)
        return 0;
    if (!secrecy_prepare(child))
        return procfs_state(child->task->tid) == 't' ? child->task->space->memory_fd : -ESRCH;
    child->task->space->secrecy = SECRECY_LIFTED;
    return secrecy_restore(child);
}
