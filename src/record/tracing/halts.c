#include "record/tracing/halts.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/error.h"
#include "engine/portable.h"
#include "record/events/draft.h"
#include "record/state/queue.h"
#include "record/tracing/notices.h"

static void show_registers(struct thread *thread, bool is_in_call) {
    struct tracing *tracing = &thread->tracing;
    struct user_regs_struct *shown = &tracing->registers;
    *shown = thread->task->kernel;
    registers_to_kernel(&thread->task->registers, shown);
    shown->orig_rax = thread->call.phase == CALL_INTERRUPTED ? thread->call.shown_number
                                                             : (uint64_t)tracing->call_number;
    if (is_in_call)
        shown->rax = -ENOSYS;
    shown->eflags &= ~(uint64_t)FLAG_RESUME;
    shown->eflags |=
        (tracing->has_trap_flag ? FLAG_TRAP : 0) | (tracing->passes_breakpoint ? FLAG_RESUME : 0);
    tracing->halted_registers = *shown;
}

static void halt(struct thread *thread, enum halt halt, int status, bool is_in_call) {
    struct tracing *tracing = &thread->tracing;
    ASSERT(tracing->tracer && !thread->recorder->draft.thread);
    DEBUG_LOG("thread %d halts with status %#x", thread->id, status);
    tracing->halt = halt;
    tracing->is_halted = true;
    tracing->is_listening = false;
    tracing->due &= ~DUE_INTERRUPT; /* Any stop answers one. */
    tracing->signal = 0;
    tracing->news.code = CLD_TRAPPED;
    tracing->news.status = status;
    show_registers(thread, is_in_call);
    struct child_news notice = tracing->news;
    if (halt == HALT_GROUP || status >> 8 == PTRACE_EVENT_STOP) {
        notice.code = CLD_STOPPED;
        notice.status = halt == HALT_GROUP ? status : 0;
    }
    notices_send(tracing->tracer, &notice);
}

/* For a stop that is not a signal's. */
static void notify(struct thread *thread, enum halt kind, int status, bool is_in_call) {
    struct tracing *tracing = &thread->tracing;
    tracing->info = (siginfo_t){.si_signo = status & 0x7f, .si_code = status};
    tracing->info.si_pid = tracing->own_id;
    tracing->info.si_uid = tracing->news.user;
    halt(thread, kind, status, is_in_call);
}

void halts_for_signal(struct thread *thread, const siginfo_t *info) {
    thread->tracing.info = *info;
    thread->tracing.message = 0;
    thread->call.was_stopped = true;
    halt(thread, HALT_SIGNAL, info->si_signo, false);
}

static bool is_in_exit_call(const struct thread *thread) {
    return thread->call.plan.row && thread->call.plan.row->hook == HOOK_EXIT;
}

void halts_for_event(struct thread *thread, int event, uint64_t message) {
    enum halt kind = event == PTRACE_EVENT_EXIT      ? HALT_EXIT
                     : event == PTRACE_EVENT_SECCOMP ? HALT_SECCOMP
                                                     : HALT_EVENT;
    thread->tracing.message = message;
    notify(thread, kind, event << 8 | SIGTRAP, kind != HALT_EXIT || is_in_exit_call(thread));
}

void halts_for_call(struct thread *thread, enum halt halt) {
    enum { ENTRY_MESSAGE = 1, EXIT_MESSAGE = 2, CALL_MARK = 0x80 };
    struct tracing *tracing = &thread->tracing;
    tracing->message = halt == HALT_CALL_ENTRY ? ENTRY_MESSAGE : EXIT_MESSAGE;
    notify(thread, halt, SIGTRAP | (tracing->options & PTRACE_O_TRACESYSGOOD ? CALL_MARK : 0),
           halt == HALT_CALL_ENTRY);
}

void halts_for_group_stop(struct thread *thread) {
    thread->tracing.message = 0;
    thread->tracing.has_left_group_stop = thread->call.was_stopped = true;
    notify(thread, HALT_GROUP,
           (thread->tracing.is_seized ? PTRACE_EVENT_STOP << 8 : 0) | thread->task->stop_signal,
           false);
}

void halts_for_trap(struct thread *thread, int event) {
    thread->tracing.message = 0;
    notify(thread, HALT_EVENT, event << 8 | SIGTRAP, false);
}

bool halts_is_stopped(struct thread *thread) {
    struct task *task = thread->task;
    if (!thread->tracing.is_halted)
        return false;
    if (thread->tracing.halt == HALT_EXIT)
        return task->stop == TASK_EXITING;
    return !task_is_ending(task) &&
           task_ptrace(task, PTRACE_GETSIGINFO, 0, &(siginfo_t){0}) != -ESRCH;
}

void halts_request(struct thread *thread, enum due_stop stop) {
    thread->tracing.due |= stop;
    thread->call.was_stopped = true;
    if (thread->state == THREAD_IN_CALL || thread->state == THREAD_STOPPED)
        call_wake(thread);
}

void halts_let_go(struct thread *thread, int pace, int signal) {
    struct tracing *tracing = &thread->tracing;
    tracing->pace = pace;
    tracing->signal = signal;
    tracing->is_halted = false;
    queue_add(thread, RANK_WOKEN);
    tracing->news.status = 0;
}

/* The kernel restarts a call by orig_rax and rax alone. A debugger relies on that when it calls a
 * function in a thread that was asleep, and then puts the registers back. */
static void follow_restart(struct thread *thread) {
    struct call *call = &thread->call;
    const struct user_regs_struct *set = &thread->tracing.registers;
    int64_t result = (int64_t)set->rax;
    call_set_phase(thread, CALL_OVER);
    if ((int)set->orig_rax == -1 || !syscall_interrupted(result) || result == -EINTR)
        return;
    /* Another call has replaced the plan of what the rest would write, so it starts again. */
    if (result == -SYSCALL_ERESTART_RESTARTBLOCK &&
        (call->made.result != result || call->shown_number != set->orig_rax))
        result = set->orig_rax == SYS_restart_syscall ? -EINTR : -SYSCALL_ERESTARTNOHAND;
    if (call->shown_number != set->orig_rax)
        call->made.number = call->shown_number = set->orig_rax;
    call_return(thread, result);
    call->was_stopped = true;
    call_set_phase(thread, CALL_INTERRUPTED);
}

static void take_registers(struct thread *thread) {
    struct tracing *tracing = &thread->tracing;
    struct tracefmt_registers *registers = &thread->task->registers;
    const struct user_regs_struct *set = &tracing->registers, *found = &tracing->halted_registers;
    uint64_t rax = registers->general[RAX];
    registers_from_kernel(registers, set);
    registers->flags &= ~(uint64_t)FLAG_RESUME;
    tracing->has_trap_flag = (set->eflags & FLAG_TRAP) && recorder_has_ticks(thread->recorder);
    tracing->passes_breakpoint = set->eflags & FLAG_RESUME;
    tracing->call_number = (int64_t)set->orig_rax;
    if (tracing->halt == HALT_CALL_ENTRY || tracing->halt == HALT_SECCOMP) {
        int number = (int)set->orig_rax;
        tracing->skips_call |= tracing->halt == HALT_SECCOMP ? number < 0 : number == -1;
        if (!tracing->skips_call)
            registers->general[RAX] = set->orig_rax;
    } else if (found->rax != rax) { /* Inside a call, whose result wins. */
        registers->general[RAX] = rax;
    } else if (thread->state == THREAD_READY &&
               (set->rax != rax || set->orig_rax != found->orig_rax || set->rip != found->rip)) {
        follow_restart(thread);
    }
}

int halts_apply_changes(struct thread *thread) {
    struct tracing *tracing = &thread->tracing;
    struct task *task = thread->task;
    struct tracefmt_registers before = task->registers;
    size_t vector_size = tracing->vector_state.count;
    tracing->vector_state.count = 0;
    take_registers(thread);
    before.flags &= ~(uint64_t)FLAG_RESUME;
    if (!vector_size && memcmp(&before, &task->registers, sizeof before) == 0)
        return 0;
    draft_begin(thread, TRACEFMT_EVENT_PREEMPTION, TRACEFMT_REACH_NOWHERE);
    draft_registers(thread);
    if (vector_size) {
        TRY(portable_set_vector_state(&thread->recorder->options->setup, task,
                                      tracing->vector_state.items, vector_size));
        TRY(draft_vector_state(thread));
    }
    return draft_commit(thread->recorder);
}
