#include "tracee/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/failpoint.h"
#include "base/kernel_file.h"
#include "tracee/procfs.h"
#include "tracee/seize.h"

/* Yama makes an exception for a task that we trace already, so only its ancestors can tell. One
 * that is stopped or asleep cannot end without us. */
static bool is_descendant(const struct tracer *tracer, pid_t process) {
    for (const struct task *task; (task = tracer_find(tracer, process)) && !task->has_left;)
        process = (pid_t)kernel_status_number(process, "PPid");
    return process == getpid();
}

bool transfer_is_possible(const struct task *task) {
    pid_t parent = (pid_t)kernel_status_number(task->tid, "PPid");
    AUTO_CLOSE int memory = procfs_open(task->tid, O_RDONLY, "mem");
    AUTO_FREE char *own = procfs_read(getpid(), "status", NULL);
    long scope = seize_yama_scope();
    bool is_privileged = procfs_field(own, "CapEff:", 16) >> CAP_SYS_PTRACE & 1;
    return memory >= 0 && parent != getpid() &&
           (scope == 0 || (is_privileged && scope < YAMA_NOBODY) ||
            (scope == YAMA_DESCENDANTS_ONLY && is_descendant(task->tracer, parent)));
}

int transfer_task(struct task *task, struct tracer *to, bool sees_us) {
    uint64_t mask, all = UINT64_MAX;
    struct tracefmt_registers registers = task->registers;
    registers.pc = task_low(task, STUB_UNTRACED);
    registers.flags &= ~(uint64_t)FLAG_TRAP;
    registers.general[RBX] = sees_us ? getpid() : 0;
    registers.general[R12] = task_low(task, LOW_SPARE);
    TRY(task_ptrace(task, PTRACE_GETSIGMASK, sizeof mask, &mask));
    TRY(task_ptrace(task, PTRACE_SETSIGMASK, sizeof all, &all));
    TRY(task_set_going(task, &registers, RUN_UNTRACED, false));
    tracer_give(task, to);
    failpoint("untraced");
    if (task_ptrace(task, PTRACE_SEIZE, 0, (void *)tracer_options(to)) < 0) {
        if (!strchr("ZX", procfs_state(task->tid)))
            return error_prepend(-EPERM, "cannot trace thread %d from another lane", task->tid);
        tracer_give_up(task, SIGKILL);
        return error_set(ESRCH, "thread %d was killed", task->tid);
    }
    TRY(task_ptrace(task, PTRACE_INTERRUPT, 0, NULL));
    TRY(task_wait(task));
    TRY(task_fetch_registers(task));
    if (task->stop == TASK_SIGNALLED) /* By the one signal that cannot be blocked. */
        syscall(SYS_tkill, task->tid, SIGSTOP);
    return task_ptrace(task, PTRACE_SETSIGMASK, sizeof mask, &mask);
}
