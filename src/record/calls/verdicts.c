#include "record/calls/verdicts.h"

#include <linux/audit.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "record/tracing/halts.h"
#include "runtime/vdso.h"
#include "syscall/seccomp.h"
#include "tracee/memory.h"

enum { HIGHEST_ERRNO = 4095 };

/* Natively no filter sees what the vdso answers. */
static bool stands_in_for_vdso(const struct thread *thread) {
    uint64_t number = thread->call.shown_number;
    uint8_t move[VDSO_MOVE_BYTES];
    tracee_address address = thread->task->registers.pc - SYSCALL_LENGTH - sizeof move;
    bool takes_clock = number == SYS_clock_gettime || number == SYS_clock_getres;
    return vdso_has_call(number) &&
           (!takes_clock || vdso_has_clock((uint32_t)thread->call.made.arguments[0])) &&
           memory_read(thread->task, address, move, sizeof move) == sizeof move &&
           vdso_is_stood_in_for(move, number);
}

/* With this row the call has no hook and no outputs. */
static void forget_plan(struct call *call) {
    static const struct syscall_row denied = {.name = "a denied call"};
    call->plan = (struct syscall_plan){.row = &denied, .buffers = call->plan.buffers};
    call->plan.buffers.count = 0;
    call->may_block = false;
    call->exclusive = true;
}

static bool is_strictly_allowed(uint64_t number) {
    return number == SYS_read || number == SYS_write || number == SYS_exit ||
           number == SYS_rt_sigreturn;
}

/* The kernel would end the thread alone, as if by SIGKILL. */
static void end_strict_thread(struct thread *thread) {
    struct call *call = &thread->call;
    bool is_last = true;
    vec_each (other, &thread->process->threads)
        is_last &= *other == thread || (*other)->state >= THREAD_DYING;
    forget_plan(call);
    call->made = call->issued = (struct syscall_call){.number = is_last ? SYS_pause : SYS_exit};
    if (is_last)
        kill(thread->process->id, SIGKILL);
}

static uint32_t judge(const struct thread *thread) {
    struct seccomp_data data = {.nr = (int)thread->call.made.number,
                                .arch = AUDIT_ARCH_X86_64,
                                .instruction_pointer = thread->task->registers.pc};
    memcpy(data.args, thread->call.made.arguments, sizeof data.args);
    return seccomp_judge(thread->filters, &data);
}

/* The call fails, and if a tracer wants to see it, is made again after that stop. */
static void ask_tracer(struct thread *thread) {
    call_skip(thread, -ENOSYS);
    if (halts_wants_event(thread, PTRACE_EVENT_SECCOMP)) {
        thread->tracing.due |= DUE_SECCOMP;
        thread->tracing.message = thread->call.verdict & SECCOMP_RET_DATA;
    }
}

bool verdict_denies(struct thread *thread) {
    struct call *call = &thread->call;
    call->verdict = SECCOMP_RET_ALLOW;
    if ((!thread->filters && !thread->is_strict) || call->is_judged || stands_in_for_vdso(thread))
        return false;
    if (thread->is_strict && !is_strictly_allowed(call->made.number)) {
        end_strict_thread(thread);
        return true;
    }
    call->verdict = judge(thread);
    uint32_t action = call->verdict & SECCOMP_RET_ACTION_FULL;
    if (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG ||
        action == SECCOMP_RET_USER_NOTIF ||
        (action == SECCOMP_RET_TRACE && call->has_passed_filter))
        return false;
    forget_plan(call);
    if (action == SECCOMP_RET_ERRNO)
        call_skip(thread, -(int64_t)MIN(call->verdict & SECCOMP_RET_DATA, HIGHEST_ERRNO));
    else if (action == SECCOMP_RET_TRACE)
        ask_tracer(thread);
    return true;
}

bool verdict_exempts(const struct thread *thread) {
    const struct call *call = &thread->call;
    uint32_t action = call->verdict & SECCOMP_RET_ACTION_FULL;
    if (!thread->filters)
        return false;
    if (call->is_judged)
        return true;
    if (call->issued.number == SYS_restart_syscall && call->made.number != SYS_restart_syscall)
        return false; /* After a stop for job control, as natively. */
    bool is_changed =
        call->issued.number != call->made.number ||
        memcmp(call->issued.arguments, call->made.arguments, sizeof call->made.arguments) != 0;
    return action == SECCOMP_RET_TRACE || (is_changed && action != SECCOMP_RET_USER_NOTIF) ||
           stands_in_for_vdso(thread);
}
