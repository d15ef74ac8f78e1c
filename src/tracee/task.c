#include "tracee/task.h"

#include <elf.h>
#include <errno.h>
#include <stddef.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/alloc.h"
#include "base/common_lock.h"
#include "base/debug.h"
#include "base/error.h"
#include "base/tally.h"
#include "tracee/beacon.h"
#include "tracee/errands.h"
#include "tracee/layout.h"
#include "tracee/shield.h"
#include "tracee/space.h"
#include "tracee/tracer.h"

/* Every way into the kernel overwrites orig_rax, so this survives only if the task never left. */
enum { UNMOVED_MARK = -2 };

tracee_address task_low(const struct task *task, struct low_address address) {
    return (task->space ? task->space->layout.block : 0) + address.usual;
}

long task_request(const struct task *task, int request, uint64_t address, void *data) {
    return task->tracer->sibling
               ? errand_ptrace(task->tracer->thread, request, task->tid, address, data)
               : ptrace(request, task->tid, address, data);
}

static int check_request(const struct task *task, int request, long result) {
    return result < 0 ? error_from_errno("ptrace request %#x on thread %d", request, task->tid)
                      : (int)result;
}

int task_ptrace(const struct task *task, int request, uint64_t address, void *data) {
    if (task->is_away && !task->tracer->is_live && request != PTRACE_INTERRUPT)
        TRY(task_recall((struct task *)task));
    if (task->stop == TASK_DEAD)
        return error_set(ESRCH, "thread %d was killed", task->tid);
    long result = task_request(task, request, address, data);
    /* A kill can have moved the task on to its exit stop, which would pass for a trap of its own.
     */
    if (result == 0 && request == PTRACE_GETSIGINFO && data &&
        ((siginfo_t *)data)->si_code == (PTRACE_EVENT_EXIT << 8 | SIGTRAP))
        return error_set(ESRCH, "thread %d was killed", task->tid);
    return check_request(task, request, result);
}

int task_fetch_registers(struct task *task) {
    return task_ptrace(task, PTRACE_GETREGS, 0, &task->kernel) ?: beacon_hide(task);
}

int task_load_registers(struct task *task, const struct tracefmt_registers *registers,
                        int64_t call) {
    registers_to_kernel(registers, &task->kernel);
    task->kernel.orig_rax = call;
    return task_ptrace(task, PTRACE_SETREGS, 0, &task->kernel);
}

static bool is_inside_call(const struct task *task) {
    return task->stop == TASK_CALL_ENTRY || task->stop == TASK_CALL_SKIPPED ||
           task->stop == TASK_SPAWNED || task->stop == TASK_EXECED;
}

static int check_alive(const struct task *task) {
    return task_is_ending(task) ? error_set(ESRCH, "thread %d was killed", task->tid) : 0;
}

void task_let_exit(struct task *task) {
    task_request(task, PTRACE_CONT, 0, 0); /* If it fails, a second SIGKILL has done it for us. */
    task->has_left = true;
    task->stop = TASK_RUNNING;
}

static int resume(struct task *task, enum task_run_mode mode, int signal, bool steps_aside) {
    /* Otherwise this could be what takes a killed task past its exit stop, and its memory away. */
    if (task->tracer->is_live && !task_is_ending(task))
        tracer_poll_task(task);
    TRY(check_alive(task));
    DEBUG_LOG("%d resumes by request %d, with signal %d", task->tid, mode, signal);
    tallies[TALLY_STEPS] += mode == RUN_ONE_INSTRUCTION;
    task->mode = mode;
    task->beacon = task->beacon == BEACON_OWED ? BEACON_OWED : BEACON_DARK;
    if (mode != RUN_TO_CALL)
        task->next_call_stop = TASK_CALL_SKIPPED;
    else
        task->next_call_stop = is_inside_call(task) ? TASK_CALL_EXIT : TASK_CALL_ENTRY;
    if (!steps_aside || !task->tracer->sibling) {
        TRY(task_ptrace(task, mode, 0, (void *)(intptr_t)signal));
        task->stop = TASK_RUNNING;
        return 0;
    }
    task->stop = TASK_RUNNING; /* The request fails only if it has been killed, and so runs. */
    AUTO_ASIDE;                /* It may take our CPU at once. */
    return check_request(task, mode, ptrace((int)mode, task->tid, 0, (long)signal));
}

int task_resume(struct task *task, enum task_run_mode mode, int signal) {
    return resume(task, mode, signal, false);
}

int task_resume_aside(struct task *task, enum task_run_mode mode) {
    return resume(task, mode, 0, true);
}

int task_wait(struct task *task) {
    while (task->stop == TASK_RUNNING)
        TRY(tracer_wait(task->tracer, task));
    return check_alive(task);
}

int task_recall(struct task *task) {
    bool runs = task->is_away && task->stop == TASK_RUNNING;
    task->is_away &= task->tracer->is_live;
    if (runs) /* It fails only for a task that has been killed, which reports too. */
        task_request(task, PTRACE_INTERRUPT, 0, 0);
    return task_wait(task);
}

int task_await_exit_stop(struct task *task) {
    if (!task_is_ending(task))
        task->stop = TASK_RUNNING;
    task_wait(task);
    return task_fetch_registers(task);
}

int task_cancel_call(struct task *task) {
    if (task->stop == TASK_CALL_ENTRY) {
        /* Seccomp filters see the replacement, and may kill for a number of -1. */
        struct tracefmt_registers harmless = task->registers;
        harmless.pc = task_low(task, STUB_SYSCALL) + SYSCALL_LENGTH;
        TRY(task_load_registers(task, &harmless, SYS_getpid));
    }
    TRY(task_resume(task, RUN_TO_CALL, 0));
    return task_wait(task);
}

bool signal_is_fault(const siginfo_t *info) {
    return (signal_bit(info->si_signo) & FAULT_SIGNALS) && info->si_code > 0;
}

bool task_has_pending(const struct task *task, bool (*matches)(const siginfo_t *)) {
    siginfo_t pending[32];
    struct __ptrace_peeksiginfo_args query = {.nr = ARRAY_LENGTH(pending)};
    int count = task_ptrace(task, PTRACE_PEEKSIGINFO, (uintptr_t)&query, pending);
    for (int i = 0; i < count; i++)
        if (matches(&pending[i]))
            return true;
    return false;
}

/* Returns 1 if the timer asked for an interrupt meanwhile. */
static int wait_interruptibly(struct task *task) {
    bool interrupted = false;
    while (task->stop == TASK_RUNNING) {
        bool wanted = !interrupted && tracer_wants_interrupt(task->tracer);
        if (task->stop != TASK_RUNNING) /* The owner took its report while deciding. */
            break;
        if (wanted)
            TRY(task_ptrace(task, PTRACE_INTERRUPT, 0, NULL));
        interrupted |= wanted;
        TRY(tracer_wait_aside(task->tracer, task));
    }
    TRY(check_alive(task));
    return interrupted;
}

/* Returns 1 if the stop is not one for the caller, and the task should go on. */
static int absorb_stop(struct task *task, bool interruptible) {
    /* An interrupt is reported ahead of a fault that the last instruction had already raised. */
    if (task->stop == TASK_TRAPPED)
        return !interruptible || task_has_pending(task, signal_is_fault);
    if (task->stop == TASK_SIGNALLED) {
        TRY(task_ptrace(task, PTRACE_GETSIGINFO, 0, &task->signal));
        return shield_swallows(task);
    }
    return 0;
}

int task_set_going(struct task *task, const struct tracefmt_registers *registers,
                   enum task_run_mode mode, bool steps_aside) {
    TRY(task->is_away ? task_recall(task) : check_alive(task));
    /* Once the filters have seen a call, the number -1 skips it with no further stop. */
    bool skips_call = task->status >> 16 == PTRACE_EVENT_SECCOMP && mode != RUN_TO_CALL;
    if (!skips_call &&
        (task->stop == TASK_CALL_ENTRY || (task->stop == TASK_CALL_SKIPPED && mode == RUN_TO_CALL)))
        TRY(task_cancel_call(task));
    /* With any mark but -1, the kernel would take such a value for a call to restart. */
    bool looks_interrupted = -registers->general[RAX] - 512 <= 4;
    TRY(task_load_registers(task, registers, skips_call || looks_interrupted ? -1 : UNMOVED_MARK));
    return resume(task, mode, 0, steps_aside);
}

/* Returns 1 if it sent an interrupt. */
static int await_run(struct task *task, enum task_run_mode mode, bool interruptible) {
    for (;;) {
        int interrupted = interruptible ? wait_interruptibly(task) : task_wait(task);
        TRY(interrupted);
        TRY(task_fetch_registers(task));
        int absorbed = absorb_stop(task, interruptible);
        task->moved = is_inside_call(task) || (int64_t)task->kernel.orig_rax != UNMOVED_MARK;
        if (absorbed <= 0)
            return absorbed ?: interrupted;
        TRY(resume(task, mode, 0, interruptible));
    }
}

/* An interrupt that lost the race with a system call would cut that call short. So back out of the
 * call, let the kernel report or forget the interrupt, and enter the call again. */
static int outlast_interrupt(struct task *task) {
    struct tracefmt_registers before;
    registers_from_kernel(&before, &task->kernel);
    before.pc -= SYSCALL_LENGTH;
    before.general[RAX] = task->kernel.orig_rax;
    AUTO_SHIELD(shield);
    TRY(shield_raise(&shield, task, SHIELD_ALL_SIGNALS));
    do { /* Only a stale signal of our own can get in the way. */
        TRY(task_set_going(task, &before, RUN_TO_CALL, false));
        TRY(await_run(task, RUN_TO_CALL, false));
    } while (task->stop != TASK_CALL_ENTRY);
    return 0;
}

int task_finish_run(struct task *task, enum task_run_mode mode, bool interruptible,
                    bool was_interrupted) {
    int interrupted = await_run(task, mode, interruptible);
    TRY(interrupted);
    return (interrupted || was_interrupted) && task->stop == TASK_CALL_ENTRY
               ? outlast_interrupt(task)
               : 0;
}

int task_run(struct task *task, const struct tracefmt_registers *registers, enum task_run_mode mode,
             bool interruptible) {
    TRY(task_set_going(task, registers, mode, interruptible));
    return task_finish_run(task, mode, interruptible, false);
}

int task_get_vector_state(const struct task *task, void *area, size_t *size) {
    static const uint64_t legacy_header[8] = {3}; /* The x87 and SSE state are in use. */
    struct iovec state = {area, *size};
    int status = task_ptrace(task, PTRACE_GETREGSET, NT_X86_XSTATE, &state);
    *size = state.iov_len;
    if (status != -ENODEV)
        return status;
    /* The CPU has no XSAVE. */
    memcpy((struct user_fpregs_struct *)area + 1, legacy_header, sizeof legacy_header);
    *size = sizeof(struct user_fpregs_struct) + sizeof legacy_header;
    return task_ptrace(task, PTRACE_GETFPREGS, 0, area);
}

int task_set_vector_state(const struct task *task, const void *area, size_t size) {
    /* The kernel takes only an area of its own full size, and ignores what lies past that. */
    uint8_t padded[VECTOR_STATE_ROOM] = {0};
    memcpy(padded, area, size < sizeof padded ? size : sizeof padded);
    struct iovec state = {padded, sizeof padded};
    int status = task_ptrace(task, PTRACE_SETREGSET, NT_X86_XSTATE, &state);
    return status == -ENODEV ? task_ptrace(task, PTRACE_SETFPREGS, 0, padded) : status;
}
