#include "record/calls/calls.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "engine/shortcut.h"
#include "record/aio/contexts.h"
#include "record/calls/overruns.h"
#include "record/calls/patience.h"
#include "record/calls/remainder.h"
#include "record/calls/verdicts.h"
#include "record/files/guards.h"
#include "record/files/outsiders.h"
#include "record/files/served.h"
#include "record/files/snapshots.h"
#include "record/files/streams.h"
#include "record/hooks/locks.h"
#include "record/life/exits.h"
#include "record/life/spawn.h"
#include "record/signals/ignored.h"
#include "record/signals/muffle.h"
#include "record/signals/sequences.h"
#include "record/state/scratch.h"
#include "record/state/secrecy.h"
#include "record/tracing/halts.h"
#include "record/tracing/notices.h"
#include "runtime/runtime.h"
#include "syscall/display.h"
#include "tracee/inject.h"
#include "tracee/layout.h"

const struct hook *call_hook(const struct call *call) {
    static const struct hook *const families[] = {
        memory_hooks,     task_hooks,  setting_hooks, limit_hooks, ptrace_hooks,
        descriptor_hooks, write_hooks, segment_hooks, wait_hooks,  file_hooks,
        lock_hooks,       view_hooks,  child_hooks,   aio_hooks,   perf_hooks};
    enum syscall_hook number = call->plan.row ? call->plan.row->hook : HOOK_NONE;
    for (size_t i = 0; i < ARRAY_LENGTH(families); i++)
        if (families[i][number].enter || families[i][number].leave)
            return &families[i][number];
    return &memory_hooks[HOOK_NONE];
}

static void begin_event(struct thread *thread, enum tracefmt_event_kind kind,
                        enum tracefmt_reach reach) {
    struct tracefmt_event *event = draft_begin(thread, kind, reach);
    event->code = thread->call.shown_number;
    memcpy(event->arguments, thread->call.made.arguments, sizeof event->arguments);
}

static void keep_argument(void *recorder, unsigned index, const void *bytes, size_t size) {
    DRAFT(recorder, ARGUMENT, .argument = {index}, .data = bytes, .size = size);
}

static void warn_of_plan(struct thread *thread) {
    const struct call *call = &thread->call;
    const struct syscall_plan *plan = &call->plan;
    if ((int)call->made.number < 0) /* No kernel has it. Tracers cancel calls in this way. */
        return;
    if (!plan->row)
        draft_warn(thread->recorder, "system call %ld is unknown, and fails with ENOSYS",
                   (long)call->made.number);
    else if (plan->refusal && plan->reason)
        draft_warn(thread->recorder, "%s%s%s fails with %s: %s", plan->row->name,
                   plan->operation ? " " : "", plan->operation ? plan->operation : "",
                   strerrorname_np(plan->refusal), plan->reason);
    else if (plan->guessed)
        draft_warn(thread->recorder,
                   "%s %#x is not modelled, so what it writes to memory is a guess",
                   plan->row->name, plan->request);
}

static bool entry_is_logged(const struct thread *thread) {
    return thread->recorder->draft.thread != thread;
}

/* The descriptors of a secret process cannot be looked at yet. */
static bool must_be_alone(struct thread *thread) {
    const struct hook *hook = call_hook(&thread->call);
    return !lane_is_alone(thread->lane) && hook->meets &&
           (thread->task->space->secrecy != SECRECY_NONE || hook->meets(thread));
}

static int run_leave_hook(struct thread *thread) {
    const struct hook *hook = call_hook(&thread->call);
    if (hook->leave && !syscall_interrupted(thread->call.made.result))
        TRY(secrecy_lift(thread));
    scratch_finish_plan(thread);
    overruns_include(thread);
    ignored_hide_from_call(thread);
    TRY(notices_restore_in_call(thread));
    return hook->leave ? hook->leave(thread) : 0;
}

static int finish(struct thread *thread) {
    struct call *call = &thread->call;
    ASSERT(call->phase == CALL_RETURNED);
    /* No other call that changes a file can sleep for long. */
    if (entry_is_logged(thread) && call_is(thread, HOOK_TRANSFER) && must_be_alone(thread))
        TRY(thread_wait_to_be_alone(thread));
    if (entry_is_logged(thread))
        begin_event(thread, TRACEFMT_EVENT_SYSCALL_EXIT, TRACEFMT_REACH_NOWHERE);
    call_return(thread, call->made.result);
    if (call->course == COURSE_ISSUED)
        TRY(run_leave_hook(thread));
    else if (call->course == COURSE_POSTPONED && call_is(thread, HOOK_WAIT))
        TRY(call_hook(call)->leave(thread));
    TRY(locks_follow_call(thread));
    TRY(aio_follow(thread));
    outsiders_follow_call(thread);
    TRY(secrecy_restore(thread));
    muffle_note_call(thread, call->made.number, thread->task->ticks);
    served_release(thread);
    vec_each (buffer, &call->plan.buffers)
        if (buffer->written)
            draft_memory(thread, buffer->address, buffer->written);
    if (call->made.result != -SYSCALL_ERESTART_RESTARTBLOCK)
        scratch_release(thread);
    release_descriptor(&call->kept_fd);
    call->kept_fd = -1;
    /* What looks like the result of a sigreturn is the program's old rax. */
    bool has_left_handler = call->made.number == SYS_rt_sigreturn && call->course == COURSE_ISSUED;
    bool was_interrupted = syscall_interrupted(call->made.result) && !has_left_handler;
    call_set_phase(thread, was_interrupted ? CALL_INTERRUPTED : CALL_OVER);
    if (thread->state != THREAD_UNRECORDED)
        thread->state = THREAD_READY;
    TRY(streams_release(thread));
    thread->tracing.call_number = has_left_handler ? -1 : (int64_t)call->shown_number;
    if (thread->tracing.tracer && !(thread->tracing.due & DUE_SECCOMP))
        thread->tracing.due |= DUE_CALL_EXIT;
    thread->recorder->draft.event.result = (int64_t)thread->task->registers.general[RAX];
    return draft_commit(thread->recorder);
}

/* The kernel changes some words, such as a priority-inheriting lock's, before it sleeps. */
int call_log_entry(struct thread *thread) {
    if (entry_is_logged(thread))
        return 0;
    vec_each (buffer, &thread->call.plan.buffers)
        if (buffer->in_place && buffer->capacity == sizeof(uint32_t))
            draft_memory(thread, buffer->address, buffer->capacity);
    thread->call.can_give_way = remainder_can_follow(&thread->call.made);
    streams_note_sleep(thread);
    thread->recorder->draft.event.kind = TRACEFMT_EVENT_SYSCALL_ENTRY;
    return draft_commit(thread->recorder);
}

static int enter_kernel(struct thread *thread) {
    const struct call *call = &thread->call;
    struct task *task = thread->task;
    TRY(guards_lift(thread));
    if (task->stop != TASK_CALL_ENTRY)
        TRY(inject_enter_call(task));
    struct tracefmt_registers registers = task->registers;
    for (int i = 0; i < CALL_ARGUMENTS; i++)
        registers.general[argument_registers[i]] = call->issued.arguments[i];
    registers.general[RAX] = -ENOSYS;
    /* The program's filter is not to judge a call that the program has not made. */
    if (call->course == COURSE_POSTPONED || call->transferred || verdict_exempts(thread))
        registers.pc = task_low(task, STUB_SYSCALL) + SYSCALL_LENGTH;
    TRY(muffle_begin_call(thread));
    TRY(task_load_registers(task, &registers, (int64_t)call->issued.number));
    TRY(call->is_aside ? task_resume_aside(task, RUN_TO_CALL) : task_resume(task, RUN_TO_CALL, 0));
    thread->call.guardings = task->space->guardings;
    call_set_phase(thread, CALL_IN_KERNEL);
    return 0;
}

static bool is_from_seccomp(const siginfo_t *info) {
    enum { RAISED_BY_SECCOMP = 1 };
    return info->si_signo == SIGSYS && info->si_code == RAISED_BY_SECCOMP;
}

/* By the program's own filter. The kernel leaves the call's number as its result, and a SIGSYS
 * pending. */
static bool was_trapped(const struct thread *thread) {
    return (uint64_t)thread->call.made.result == thread->call.issued.number &&
           task_has_pending(thread->task, is_from_seccomp);
}

/* A write that gives way with part of its bytes out logs those as a further entry. */
static int issue_piece(struct thread *thread) {
    struct call *call = &thread->call;
    int stream = call->stream;
    if (call->gives_way) {
        struct syscall_memory memory = call_memory(thread);
        TRY(call_log_entry(thread));
        begin_event(thread, TRACEFMT_EVENT_SYSCALL_ENTRY, TRACEFMT_REACH_NOWHERE);
        syscall_displayed_arguments(&call->made, &memory, keep_argument, thread->recorder);
        TRY(call_hook(call)->leave(thread));
        TRY(draft_commit(thread->recorder));
        TRY(streams_release(thread));
    }
    if (stream && !streams_claim(thread, stream))
        call->issued = (struct syscall_call){.number = SYS_pause};
    streams_note_sleep(thread);
    return enter_kernel(thread);
}

static int take_result(struct thread *thread) {
    struct call *call = &thread->call;
    struct task *task = thread->task;
    TRY(muffle_end_call(thread));
    TRY(task_fetch_registers(task));
    call->made.result = (int64_t)task->kernel.rax;
    call->returned_ns = task->reported_ns;
    call_set_phase(thread, CALL_RETURNED);
    if (!call->transferred && was_trapped(thread)) {
        call->course = COURSE_SKIPPED;
        return 0;
    }
    if (streams_is_waiting(thread) && call->deadline_ns) /* As on any socket with a timeout. */
        call->made.result = -EINTR;
    else if (call->course == COURSE_POSTPONED) /* Only a call that can sleep fails with EINTR. */
        call->made.result = call->plan.blocks ? -SYSCALL_ERESTARTSYS : -SYSCALL_ERESTARTNOINTR;
    TRY(guards_follow_sleep(thread));
    int goes_on = remainder_plan(thread);
    TRY(goes_on);
    return goes_on ? issue_piece(thread) : served_fetch(thread);
}

int call_continue(struct thread *thread) {
    struct task *task = thread->task;
    ASSERT(thread->state == THREAD_IN_CALL && task->stop != TASK_RUNNING);
    if (task->stop == TASK_CALL_EXIT) {
        if (thread->call.phase != CALL_RETURNED)
            TRY(take_result(thread));
        return thread->call.phase == CALL_RETURNED ? finish(thread) : 0;
    }
    int event =
        task->stop == TASK_SPAWNED && thread->call.phase != CALL_SPAWNED ? spawn_record(thread) : 0;
    TRY(event);
    if (event) {
        TRY(call_log_entry(thread));
        halts_for_event(thread, event, thread->tracing.last_child);
        return 0;
    }
    if (task->stop == TASK_EXECED)
        TRY(exit_record_replaced_leader(thread));
    return task_resume(task, RUN_TO_CALL, 0);
}

/* The calls that can change what replay shows, or what a survivor sees. */
static bool outlasts_caller(enum syscall_hook hook) {
    static const bool outlasts[SYSCALL_HOOKS] = {
        [HOOK_WRITE] = true,  [HOOK_TRANSFER] = true, [HOOK_RESIZE] = true,
        [HOOK_MMAP] = true,   [HOOK_MUNMAP] = true,   [HOOK_MPROTECT] = true,
        [HOOK_MREMAP] = true, [HOOK_MADVISE] = true,  [HOOK_WRITE_PROCESS] = true,
        [HOOK_BRK] = true,    [HOOK_CLONE] = true,    [HOOK_AIO_SUBMIT] = true,
    };
    return outlasts[hook];
}

/* The kernel reports neither the return of a killed thread's call, nor a child that it has made.
 * But the result is in the registers at the exit stop. */
static int record_last_call(struct thread *thread) {
    struct call *call = &thread->call;
    struct task *task = thread->task;
    enum syscall_hook hook = call->plan.row->hook;
    thread->stores_lost |= call_is_watched(thread);
    if (call->course != COURSE_ISSUED || !outlasts_caller(hook) || task_fetch_registers(task) < 0 ||
        task->kernel.orig_rax != call->issued.number)
        return 0;
    call->made.result = remainder_total(call, (int64_t)task->kernel.rax);
    call->returned_ns = task->reported_ns;
    if (call_failed(thread))
        return 0;
    begin_event(thread, TRACEFMT_EVENT_SYSCALL_EXIT, TRACEFMT_REACH_NOWHERE);
    thread->recorder->draft.event.result = call->made.result;
    int status = hook == HOOK_CLONE ? spawn_record(thread) : call_hook(call)->leave(thread);
    TRY(status == -ESRCH ? 0 : status);
    return draft_commit(thread->recorder);
}

int call_abandon(struct thread *thread) {
    served_release(thread);
    if (thread->call.phase == CALL_IN_KERNEL && thread->state == THREAD_DYING &&
        thread->task->stop == TASK_EXITING)
        TRY(record_last_call(thread));
    call_set_phase(thread, CALL_OVER);
    return streams_release(thread);
}

static int issue(struct thread *thread) {
    enum syscall_hook hook = thread->call.plan.row->hook;
    if (hook != HOOK_CLONE)
        TRY(secrecy_restore(thread));
    thread->call.is_aside = !lane_is_alone(thread->lane) && !thread->call.exclusive &&
                            !thread->call.may_block && (hook == HOOK_EXEC || hook == HOOK_NONE);
    snapshots_note_leave(thread, call_may_be_in_snapshot(thread));
    if (thread->call.is_aside)
        TRY(call_log_entry(thread));
    TRY(enter_kernel(thread));
    thread->state = THREAD_IN_CALL;
    /* An exec ends the other threads, whose exits must be logged before it. */
    return call_is(thread, HOOK_EXEC) && thread->task->space->users > 1 ? call_log_entry(thread)
                                                                        : 0;
}

static void plan_call(struct thread *thread) {
    struct call *call = &thread->call;
    struct syscall_memory memory = call_memory(thread);
    scratch_release(thread);
    call->made.number = call->shown_number;
    for (int i = 0; i < CALL_ARGUMENTS; i++)
        call->made.arguments[i] = thread->task->registers.general[argument_registers[i]];
    call->issued = call->made;
    syscall_plan_make(&call->plan, &call->made, &memory);
    call->may_block =
        call->plan.blocks && !((call->plan.row->flags & SYSCALL_ON_DESCRIPTOR) &&
                               call_descriptor(thread, call->made.arguments[0]).never_blocks);
    call->may_block |= served_may_block(thread);
    call->exclusive = call_hook(call)->exclusive;
}

/* Returns whether it is a restart_syscall, which writes where the call that it resumes would have,
 * scratch memory included. */
static int begin_call(struct thread *thread, const struct stop *stop) {
    struct call *call = &thread->call;
    int64_t restarted = call->phase == CALL_RESTARTING ? call->made.result : 0;
    call->shown_number = thread->task->registers.general[RAX];
    call_set_phase(thread, CALL_ENTERED);
    call->course = COURSE_ISSUED;
    bool waits_on = restarted && call_was_disturbed(thread) && !call->was_stopped;
    call_forget_disturbance(thread);
    call->is_judged = waits_on;
    call->was_stopped = false;
    call->gives_way &= restarted != 0;
    call->has_tried &= restarted != 0;
    call->logged_output = 0;
    call->entered_ns = call->returned_ns = clock_now_ns();
    if (!waits_on) {
        call->wait_start_ns = call->entered_ns;
        call->deadline_ns = 0;
    }
    bool resumes = restarted == -SYSCALL_ERESTART_RESTARTBLOCK &&
                   call->shown_number == SYS_restart_syscall && !stop->legacy_call;
    if (resumes)
        call->issued.number = SYS_restart_syscall;
    else
        plan_call(thread);
    /* A thread that has halted at the call is there in the trace already. */
    bool is_in_trace = thread->tracing.halt;
    if (!resumes && !stop->was_made && !stop->legacy_call && must_be_alone(thread)) {
        if (!is_in_trace) {
            draft_begin(thread, TRACEFMT_EVENT_PREEMPTION, TRACEFMT_REACH_STOP);
            TRY(draft_commit(thread->recorder));
        }
        TRY(thread_wait_to_be_alone(thread));
        is_in_trace = true;
        plan_call(thread);
    }
    begin_event(thread, TRACEFMT_EVENT_SYSCALL,
                is_in_trace ? TRACEFMT_REACH_NOWHERE : TRACEFMT_REACH_STOP);
    call->has_passed_filter = thread->tracing.halt == HALT_SECCOMP;
    thread->tracing.halt = HALT_NONE;
    return resumes;
}

static int run_enter_hook(struct thread *thread) {
    const struct call *call = &thread->call;
    struct syscall_memory memory = call_memory(thread);
    syscall_displayed_arguments(&call->made, &memory, keep_argument, thread->recorder);
    if (verdict_denies(thread))
        return 0;
    if (call->made.number == SYS_rseq && thread->recorder->options->attach_to)
        return sequences_emulate(thread);
    warn_of_plan(thread);
    if (call->plan.refusal)
        call_skip(thread, -call->plan.refusal);
    locks_check_call(thread);
    if (call->course == COURSE_SKIPPED || !call_hook(call)->enter)
        return 0;
    TRY(secrecy_lift(thread));
    return call_hook(call)->enter(thread);
}

int call_record(struct thread *thread, const struct stop *stop) {
    struct call *call = &thread->call;
    TRY(guards_lift(thread));
    int resumes = begin_call(thread, stop);
    if (resumes)
        return resumes < 0 ? resumes : issue(thread);
    outsiders_note_call(thread);
    shortcut_note_call(thread->lane->engine, call->made.number, call->made.arguments);
    if (stop->legacy_call) {
        draft_warn(thread->recorder, "32-bit system calls (int 0x80) fail with ENOSYS");
        call_skip(thread, -ENOSYS);
    } else {
        TRY(run_enter_hook(thread));
    }
    if (call->course != COURSE_SKIPPED && !stop->was_made) {
        TRY(scratch_relocate(thread));
        return issue(thread);
    }
    if (call->course != COURSE_SKIPPED)
        call->made.result = stop->result;
    call->woken |= stop->was_made && stop->was_interrupted;
    call_set_phase(thread, CALL_RETURNED);
    return finish(thread);
}

int call_take_over(struct thread *thread, const struct syscall_call *issued) {
    struct call *call = &thread->call;
    struct syscall_memory memory = call_memory(thread);
    syscall_plan_make(&call->plan, &call->made, &memory);
    call->issued = *issued;
    call->is_judged = true;
    if (issued->result == RUNTIME_NOT_RUN) {
        snapshots_note_leave(thread, call_may_be_in_snapshot(thread));
        return enter_kernel(thread);
    }
    call->made.result = issued->result;
    call_set_phase(thread, CALL_RETURNED);
    patience_follow_call(thread);
    return finish(thread);
}
