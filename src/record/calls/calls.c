#include "record/calls/calls.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "record/calls/overruns.h"
#include "record/calls/remainder.h"
#include "record/files/served.h"
#include "record/files/streams.h"
#include "record/hooks/hooks.h"
#include "record/hooks/locks.h"
#include "record/life/exits.h"
#include "record/scheduling/scheduler.h"
#include "record/signals/muffle.h"
#include "record/state/scratch.h"
#include "record/state/secrecy.h"
#include "syscall/display.h"
#include "tracee/inject.h"
#include "tracee/layout.h"
#include "tracee/memory.h"

const struct hook *call_hook(const struct call *call) {
    static const struct hook *const families[] = {
        memory_hooks,     task_hooks,  setting_hooks, limit_hooks, ptrace_hooks,
        descriptor_hooks, write_hooks, segment_hooks, wait_hooks,  file_hooks,
        served_hooks,     lock_hooks,  view_hooks};
    enum syscall_hook number = call->plan.row ? call->plan.row->hook : HOOK_NONE;
    for (size_t i = 0; i < ARRAY_LENGTH(families); i++)
        if (families[i][number].enter || families[i][number].leave)
            return &families[i][number];
    return &memory_hooks[HOOK_NONE];
}

struct syscall_memory call_memory(const struct thread *thread) {
    return (struct syscall_memory){memory_read_callback, thread->task};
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

static int finish(struct thread *thread) {
    struct call *call = &thread->call;
    struct task *task = thread->task;
    const struct hook *hook = call_hook(call);
    if (call->entry_logged)
        begin_event(thread, TRACEFMT_EVENT_SYSCALL_EXIT, TRACEFMT_REACH_NOWHERE);
    if (call->postponed)
        call->made.result = -SYSCALL_ERESTARTSYS;
    bool has_run = !call->skipped && !call->postponed;
    if (has_run && hook->leave && !syscall_interrupted(call->made.result))
        TRY(secrecy_lift(thread));
    if (has_run) {
        scratch_finish_plan(thread);
        overruns_include(thread);
    }
    task->registers.general[RAX] = call->made.result;
    call->interrupted = syscall_interrupted(call->made.result);
    if (has_run && hook->leave)
        TRY(hook->leave(thread));
    TRY(locks_follow_call(thread));
    TRY(secrecy_restore(thread));
    muffle_note_call(thread, call->made.number);
    served_release(thread);
    vec_each (buffer, &call->plan.buffers)
        if (buffer->written)
            draft_memory(thread, buffer->address, buffer->written);
    if (call->made.result != -SYSCALL_ERESTART_RESTARTBLOCK)
        scratch_release(thread);
    release_descriptor(&call->held_fd);
    call->held_fd = -1;
    if (thread->state != THREAD_UNRECORDED)
        thread->state = THREAD_READY;
    TRY(streams_release(thread));
    thread->recorder->draft.event.result = (int64_t)task->registers.general[RAX];
    return draft_commit(thread->recorder);
}

/* The kernel changes some words, such as a priority-inheriting lock's, before it sleeps. */
static int log_entry(struct thread *thread) {
    if (thread->call.entry_logged)
        return 0;
    vec_each (buffer, &thread->call.plan.buffers)
        if (buffer->in_place && buffer->capacity == sizeof(uint32_t))
            draft_memory(thread, buffer->address, buffer->capacity);
    thread->call.entry_logged = true;
    streams_note_sleep(thread);
    thread->recorder->draft.event.kind = TRACEFMT_EVENT_SYSCALL_ENTRY;
    return draft_commit(thread->recorder);
}

static int enter_kernel(struct thread *thread) {
    const struct call *call = &thread->call;
    struct task *task = thread->task;
    if (task->stop != TASK_CALL_ENTRY)
        TRY(inject_enter_call(task));
    struct tracefmt_registers registers = task->registers;
    for (int i = 0; i < CALL_ARGUMENTS; i++)
        registers.general[argument_registers[i]] = call->issued.arguments[i];
    registers.general[RAX] = -ENOSYS;
    if (call->postponed || call->transferred) /* The program's filter is not to judge these. */
        registers.pc = STUB_SYSCALL + SYSCALL_LENGTH;
    TRY(muffle_begin_call(thread));
    TRY(task_load_registers(task, &registers, (int64_t)call->issued.number));
    return task_resume(task, RUN_TO_CALL, 0);
}

/* Returns 1 if the kernel has been given more to do. */
static int take_result(struct thread *thread) {
    struct call *call = &thread->call;
    struct task *task = thread->task;
    TRY(muffle_end_call(thread));
    TRY(task_fetch_registers(task));
    call->made.result = (int64_t)task->kernel.rax;
    call->returned_ns = task->reported_ns;
    call->skipped = !call->transferred && hook_was_trapped(thread);
    int goes_on = call->skipped ? 0 : remainder_plan(thread);
    if (goes_on > 0)
        TRY(enter_kernel(thread));
    return goes_on;
}

int call_continue(struct thread *thread) {
    struct task *task = thread->task;
    for (;;) {
        int stopped = scheduler_await_call(thread);
        TRY(stopped);
        if (!stopped || task->stop == TASK_EXITING || task->stop == TASK_DEAD)
            return log_entry(thread);
        if (task->stop == TASK_CALL_EXIT) {
            int goes_on = take_result(thread);
            TRY(goes_on);
            if (goes_on)
                continue;
            TRY(served_fetch(thread));
            return served_is_fetching(thread) ? log_entry(thread) : finish(thread);
        }
        if (task->stop == TASK_SPAWNED)
            TRY(hook_spawned(thread));
        if (task->stop == TASK_EXECED)
            TRY(exit_record_replaced_leader(thread));
        TRY(task_resume(task, RUN_TO_CALL, 0));
    }
}

void call_wake(struct thread *thread) {
    thread->call.woken = true;
    if (thread->task->stop == TASK_RUNNING) /* It fails only for a task that has been killed. */
        task_ptrace(thread->task, PTRACE_INTERRUPT, 0, NULL);
}

int call_abandon(struct thread *thread) {
    struct call *call = &thread->call;
    struct task *task = thread->task;
    served_release(thread);
    if (call->stream && call->entry_logged && !call->postponed && task->stop == TASK_EXITING &&
        task_fetch_registers(task) == 0) {
        call->made.result = call->transferred + MAX((int64_t)task->kernel.rax, 0);
        call->returned_ns = task->reported_ns;
        enum thread_state state = thread->state;
        int status = call->made.result > 0 ? finish(thread) : 0;
        thread->state = state;
        TRY(status);
    }
    return streams_release(thread);
}

static int issue(struct thread *thread) {
    if (thread->call.plan.row->hook != HOOK_CLONE)
        TRY(secrecy_restore(thread));
    TRY(enter_kernel(thread));
    thread->state = THREAD_IN_CALL;
    /* An exec ends the other threads, whose exits must be logged before it. */
    if (thread->call.plan.row->hook == HOOK_EXEC && thread->task->space->users > 1)
        TRY(log_entry(thread));
    return call_continue(thread);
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

int call_record(struct thread *thread, const struct stop *stop) {
    bool legacy = stop->legacy_call;
    struct call *call = &thread->call;
    struct syscall_memory memory = call_memory(thread);
    call->shown_number = thread->task->registers.general[RAX];
    /* restart_syscall writes where the call that it resumes would have, scratch memory included. */
    bool resumes = call->resumable && call->shown_number == SYS_restart_syscall && !legacy;
    call->skipped = call->entry_logged = call->resumable = call->spurious = false;
    call->postponed = call->woken = false;
    call->restart_pc = 0;
    call->entered_ns = call->returned_ns = clock_now_ns();
    if (!call->wait_goes_on) {
        call->wait_start_ns = call->entered_ns;
        call->deadline_ns = 0;
    }
    call->wait_goes_on = false;
    if (resumes)
        call->issued.number = SYS_restart_syscall;
    else
        plan_call(thread);
    begin_event(thread, TRACEFMT_EVENT_SYSCALL, TRACEFMT_REACH_STOP);
    if (resumes)
        return issue(thread);

    if (legacy) {
        draft_warn(thread->recorder, "32-bit system calls (int 0x80) fail with ENOSYS");
        call_skip(thread, -ENOSYS);
        return finish(thread);
    }
    syscall_displayed_arguments(&call->made, &memory, keep_argument, thread->recorder);
    warn_of_plan(thread);
    if (call->plan.refusal)
        call_skip(thread, -call->plan.refusal);
    locks_check_call(thread);
    if (!call->skipped && call_hook(call)->enter) {
        TRY(secrecy_lift(thread));
        TRY(call_hook(call)->enter(thread));
    }
    if (call->skipped)
        return finish(thread);
    if (stop->was_made) {
        call->made.result = stop->result;
        return finish(thread);
    }
    TRY(scratch_relocate(thread));
    return issue(thread);
}
