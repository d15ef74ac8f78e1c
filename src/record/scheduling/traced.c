#include "record/scheduling/traced.h"

#include "base/error.h"
#include "record/calls/calls.h"
#include "record/events/position.h"
#include "record/files/guards.h"
#include "record/life/lost_stores.h"
#include "record/signals/delivery.h"
#include "record/state/debug_traps.h"
#include "record/tracing/halts.h"
#include "record/tracing/notices.h"
#include "record/tracing/relation.h"
#include "tracee/memory.h"
#include "tracee/shield.h"

static bool emulates_calls(const struct tracing *tracing) {
    return tracing->pace == PTRACE_SYSEMU || tracing->pace == PTRACE_SYSEMU_SINGLESTEP;
}

static bool is_stepped(const struct tracing *tracing) {
    return tracing->pace == PTRACE_SINGLESTEP || tracing->pace == PTRACE_SYSEMU_SINGLESTEP;
}

int traced_enter_call(struct thread *thread, const struct stop *stop) {
    struct tracing *tracing = &thread->tracing;
    tracing->call_number = (int64_t)thread->task->registers.general[RAX];
    if (tracing->pace != PTRACE_SYSCALL && !emulates_calls(tracing))
        return call_record(thread, stop);
    draft_begin(thread, TRACEFMT_EVENT_PREEMPTION, TRACEFMT_REACH_STOP);
    TRY(draft_commit(thread->recorder));
    tracing->is_legacy_call = stop->legacy_call;
    tracing->skips_call = emulates_calls(tracing);
    halts_for_call(thread, HALT_CALL_ENTRY);
    return 0;
}

static int go_on_with_call(struct thread *thread) {
    struct tracing *tracing = &thread->tracing;
    if (tracing->skips_call) {
        tracing->halt = HALT_NONE;
        call_set_phase(thread, CALL_OVER);
        tracing->due |= tracing->tracer ? DUE_CALL_EXIT : 0;
        return 0;
    }
    TRY(call_record(thread,
                    &(struct stop){.kind = STOP_SYSCALL, .legacy_call = tracing->is_legacy_call}));
    if (thread->state == THREAD_IN_CALL && (tracing->due & (DUE_INTERRUPT | DUE_SIGSTOP)) &&
        thread->call.may_block)
        halts_request(thread, 0);
    return 0;
}

/* A signal that the tracer has put in another's place seems to come from the tracer. */
static int go_on_with_signal(struct thread *thread, int signal) {
    struct tracing *tracing = &thread->tracing;
    siginfo_t info = tracing->info;
    if (info.si_signo != signal) {
        info = (siginfo_t){.si_signo = signal, .si_code = SI_USER};
        info.si_pid = tracing->sender_id;
        info.si_uid = tracing->news.user;
    }
    return signals_deliver(thread, &info);
}

int traced_go_on(struct thread *thread) {
    struct tracing *tracing = &thread->tracing;
    enum halt halt = tracing->halt;
    TRY(halts_apply_changes(thread));
    if (halt != HALT_CALL_ENTRY && halt != HALT_SECCOMP)
        tracing->halt = HALT_NONE;
    if (tracing->signal && (halt == HALT_CALL_ENTRY || halt == HALT_CALL_EXIT))
        notices_send_from_kernel(thread, tracing->signal);
    if (halt == HALT_CALL_ENTRY || halt == HALT_SECCOMP)
        return go_on_with_call(thread);
    if (halt == HALT_SIGNAL && tracing->signal)
        return go_on_with_signal(thread, tracing->signal);
    return 0;
}

static int raise_signal(struct thread *thread, siginfo_t info) {
    if (!thread->tracing.tracer)
        return signals_deliver(thread, &info);
    halts_for_signal(thread, &info);
    return 0;
}

int traced_make_due_stop(struct thread *thread) {
    struct tracing *tracing = &thread->tracing;
    if (thread->adrift) {
        TRY(position_settle(thread, TRACEFMT_EVENT_PREEMPTION));
        TRY(draft_commit(thread->recorder));
    }
    enum due_stop stop = tracing->due & -tracing->due;
    siginfo_t info = {.si_signo = SIGTRAP};
    tracing->due &= ~stop;
    switch (stop) {
    case DUE_SECCOMP:
        tracing->is_legacy_call = tracing->skips_call = false;
        halts_for_event(thread, PTRACE_EVENT_SECCOMP, tracing->message);
        break;
    case DUE_EXEC:
        halts_for_event(thread, PTRACE_EVENT_EXEC, tracing->former_id);
        break;
    case DUE_VFORK_DONE:
        if (halts_wants_event(thread, PTRACE_EVENT_VFORK_DONE))
            halts_for_event(thread, PTRACE_EVENT_VFORK_DONE, tracing->last_child);
        break;
    case DUE_CALL_EXIT:
        if (tracing->pace == PTRACE_SYSCALL)
            halts_for_call(thread, HALT_CALL_EXIT);
        else if (tracing->pace == PTRACE_SINGLESTEP)
            debug_traps_note_step(thread, TRAP_BRKPT);
        break;
    case DUE_HANDLER:
        if (is_stepped(tracing))
            halts_for_trap(thread, 0);
        break;
    case DUE_INTERRUPT:
        thread->call.was_stopped = true;
        if (thread->task->group_stopped)
            halts_for_group_stop(thread);
        else
            halts_for_trap(thread, PTRACE_EVENT_STOP);
        break;
    case DUE_CONTINUED:
        if (!tracing->is_listening) /* Such a one learns it from the kernel. */
            halts_for_trap(thread, PTRACE_EVENT_STOP);
        break;
    case DUE_DEBUG_TRAP:
        info.si_code = tracing->trap_code;
        info.si_addr = (void *)thread->task->registers.pc;
        return raise_signal(thread, info);
    case DUE_EXEC_SIGTRAP:
        info.si_pid = tracing->own_id;
        info.si_uid = tracing->news.user;
        return raise_signal(thread, info);
    case DUE_SIGSTOP:
        return raise_signal(thread,
                            (siginfo_t){.si_signo = SIGSTOP, .si_code = tracing->stop_code});
    }
    return 0;
}

bool traced_meets_group_stop(struct thread *thread) {
    struct tracing *tracing = &thread->tracing;
    tracing->has_left_group_stop &= thread->task->group_stopped;
    return tracing->is_listening || (thread->task->group_stopped && !tracing->has_left_group_stop);
}

int traced_join_group_stop(struct thread *thread) {
    struct tracing *tracing = &thread->tracing;
    TRY(signals_join_group_stop(thread));
    if (tracing->is_listening && !thread->task->group_stopped)
        halts_for_trap(thread, PTRACE_EVENT_STOP);
    return 0;
}

bool traced_steps(const struct thread *thread) {
    const struct tracing *tracing = &thread->tracing;
    return (is_stepped(tracing) || tracing->has_trap_flag || tracing->passes_breakpoint) &&
           recorder_has_ticks(thread->recorder);
}

/* Keeps the trap flag that the program sees, although the engine runs it without. */
static int follow_trap_flag(struct thread *thread, const struct stop *stop) {
    struct tracing *tracing = &thread->tracing;
    tracee_address top = thread->task->registers.general[RSP];
    uint16_t flags;
    if (stop->instruction.pops_flags)
        tracing->has_trap_flag = stop->set_trap_flag;
    if (!stop->instruction.pushes_flags || !(tracing->has_trap_flag || is_stepped(tracing)))
        return 0;
    TRY(memory_read_all(thread->task, top, &flags, sizeof flags));
    flags |= FLAG_TRAP;
    draft_store(thread, top, &flags, sizeof flags);
    return 0;
}

static int step_once(struct thread *thread, struct stop *stop) {
    AUTO_SHIELD(shield);
    engine_decode(thread->task, &stop->instruction);
    TRY(guards_enforce(thread));
    bool repeats = stop->instruction.repeats; /* No position names a point inside it. */
    if (repeats || guards_are_in_force(thread))
        TRY(shield_raise(&shield, thread->task, repeats ? SHIELD_ALL_SIGNALS : 0));
    return engine_step(thread->lane->engine, thread->task, stop);
}

int traced_step(struct thread *thread, struct stop *stop) {
    struct tracing *tracing = &thread->tracing;
    struct task *task = thread->task;
    uint64_t pc = task->registers.pc, ticks = task->ticks;
    bool traps = is_stepped(tracing) || tracing->has_trap_flag;
    if (!tracing->passes_breakpoint && traps_has_breakpoint(&tracing->traps, pc))
        *stop = (struct stop){.kind = STOP_BREAKPOINT};
    else
        TRY(step_once(thread, stop));
    if (stop->kind == STOP_BEFORE_SYSCALL)
        TRY(engine_enter_call(thread->lane->engine, task, stop));
    debug_traps_note_stop(thread, stop);
    thread->adrift = stop->moved;
    if (stop->kind != STOP_PAUSED && !stop->set_trap_flag)
        return 0;
    if (stop->set_trap_flag)
        draft_begin(thread, TRACEFMT_EVENT_PREEMPTION, TRACEFMT_REACH_STOP);
    else
        draft_begin(thread, TRACEFMT_EVENT_PREEMPTION, TRACEFMT_REACH_ARRIVAL)->arrivals =
            1 + (task->registers.pc == pc && task->ticks == ticks);
    TRY(follow_trap_flag(thread, stop));
    TRY(draft_commit(thread->recorder));
    if (traps)
        debug_traps_note_step(thread, TRAP_TRACE);
    return 1;
}

void traced_note_instruction(struct thread *thread, const struct stop *stop) {
    struct tracing *tracing = &thread->tracing;
    bool traps = is_stepped(tracing) || tracing->has_trap_flag;
    debug_traps_note_stop(thread, stop);
    tracing->passes_breakpoint = false;
    if (traps)
        debug_traps_note_step(thread, TRAP_TRACE);
}

int traced_halt_at_exit(struct thread *thread, unsigned long status) {
    struct tracing *tracing = &thread->tracing;
    if (!tracing->tracer || tracing->has_shown_exit)
        return 0;
    relation_refresh(thread);
    halts_let_go(thread, PTRACE_CONT, 0);
    tracing->has_shown_exit = true;
    if (!halts_wants_event(thread, PTRACE_EVENT_EXIT))
        return 0;
    TRY(lost_stores_record(thread));
    halts_for_event(thread, PTRACE_EVENT_EXIT, status);
    return 1;
}
