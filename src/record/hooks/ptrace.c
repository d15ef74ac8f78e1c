/* A task has one tracer, and that is reprise. What is emulated is the use that LeakSanitizer makes
 * of ptrace: a task stops others that share its memory, reads their registers and lets them go. */
#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "record/hooks/hooks.h"
#include "record/state/identity.h"
#include "tracee/procfs.h"

enum { REQUEST, TARGET, ADDRESS, DATA };

static int attach(struct thread *thread, struct thread *target) {
    if (target->inspector)
        return -EPERM;
    target->inspector = thread;
    target->stop_awaited = false;
    return 0;
}

static int detach(struct thread *thread, struct thread *target) {
    (void)thread;
    target->inspector = NULL;
    return 0;
}

/* Fills `area` with one of the sets of PTRACE_GETREGSET, and returns its size or 0. */
static size_t read_register_set(const struct task *task, uint64_t set, void *area) {
    size_t size = VECTOR_STATE_ROOM;
    if (set == NT_PRSTATUS) {
        *(struct user_regs_struct *)area = task->kernel;
        registers_to_kernel(&task->registers, area);
        return sizeof(struct user_regs_struct);
    }
    if (set != NT_X86_XSTATE && set != NT_PRFPREG)
        return 0;
    /* Those of a task asleep in a call cannot be read. They show as zeros. */
    bool is_read = task_get_vector_state(task, area, &size) == 0;
    return is_read && set == NT_X86_XSTATE ? size : sizeof(struct user_fpregs_struct);
}

static int get_registers(struct thread *thread, struct thread *target) {
    const uint64_t *arguments = thread->call.made.arguments;
    AUTO_FREE void *area = alloc_zeroed(VECTOR_STATE_ROOM);
    size_t size = read_register_set(
        target->task, arguments[REQUEST] == PTRACE_GETREGS ? NT_PRSTATUS : NT_PRFPREG, area);
    return draft_store(thread, arguments[DATA], area, size) ? 0 : -EFAULT;
}

static int get_register_set(struct thread *thread, struct thread *target) {
    const uint64_t *arguments = thread->call.made.arguments;
    AUTO_FREE void *area = alloc_zeroed(VECTOR_STATE_ROOM);
    size_t size = read_register_set(target->task, arguments[ADDRESS], area);
    struct iovec room;
    if (!call_read(thread, arguments[DATA], &room, sizeof room))
        return -EFAULT;
    if (size == 0)
        return -EINVAL;
    room.iov_len = MIN(room.iov_len, size);
    return draft_store(thread, (uintptr_t)room.iov_base, area, room.iov_len) &&
                   draft_store(thread, arguments[DATA], &room, sizeof room)
               ? 0
               : -EFAULT;
}

static int enter_ptrace(struct thread *thread) {
    static const struct {
        uint64_t request;
        int (*serve)(struct thread *thread, struct thread *target);
    } requests[] = {
        {PTRACE_ATTACH, attach},
        {PTRACE_DETACH, detach},
        {PTRACE_GETREGS, get_registers},
        {PTRACE_GETFPREGS, get_registers},
        {PTRACE_GETREGSET, get_register_set},
    };
    const uint64_t *arguments = thread->call.made.arguments;
    bool attaches = arguments[REQUEST] == PTRACE_ATTACH;
    struct thread *target = identity_find(thread, (pid_t)arguments[TARGET]);
    /* A thread that has just ended is no reason for a warning. */
    if (!target && attaches && strchr("ZX", procfs_state((pid_t)arguments[TARGET])))
        return call_skip(thread, -ESRCH);
    bool is_served = target && (attaches ? target->task->space == thread->task->space &&
                                               target->process != thread->process
                                         : target->inspector == thread);
    for (size_t i = 0; is_served && i < ARRAY_LENGTH(requests); i++)
        if (requests[i].request == arguments[REQUEST])
            return call_skip(thread, requests[i].serve(thread, target));
    draft_warn(thread->recorder, "the program uses ptrace, which fails with EPERM because reprise "
                                 "is tracing it already");
    return call_skip(thread, -EPERM);
}

static bool has_stop_to_report(const struct thread *inspector, const struct thread *target) {
    return target && target->inspector == inspector && !target->stop_awaited;
}

static int enter_wait(struct thread *thread) {
    pid_t id = (pid_t)thread->call.made.arguments[0];
    uint64_t status_address = thread->call.made.arguments[1];
    struct thread *target =
        id > 0 && thread->task->space->users > 1 ? identity_find(thread, id) : NULL;
    if (!has_stop_to_report(thread, target))
        return 0;
    target->stop_awaited = true;
    int status = W_STOPCODE(SIGSTOP);
    bool is_written =
        !status_address || draft_store(thread, status_address, &status, sizeof status);
    return call_skip(thread, is_written ? id : -EFAULT);
}

const struct hook ptrace_hooks[SYSCALL_HOOKS] = {
    [HOOK_PTRACE] = {.enter = enter_ptrace},
    [HOOK_WAIT] = {.enter = enter_wait},
};
