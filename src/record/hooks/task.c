/* The calls that make, replace and end threads, or that change their registers. */
#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "record/files/objects.h"
#include "record/hooks/hooks.h"
#include "record/life/exits.h"
#include "record/life/image.h"
#include "record/signals/ignored.h"
#include "record/signals/relay.h"
#include "record/state/identity.h"
#include "record/state/scratch.h"
#include "record/tracing/relation.h"
#include "tracee/shield.h"

static int enter_clone(struct thread *thread) {
    if (thread->call.made.number == SYS_clone)
        thread->call.issued.arguments[0] &= ~(uint64_t)CLONE_UNTRACED;
    return 0;
}

static int enter_exec(struct thread *thread) {
    scratch_give_back(thread->task->space, &thread->room);
    tracer_expect_exec(thread->task, thread->process->id);
    thread->call.may_block = thread->task->space->users > 1;
    /* It has its leader's id by the time that the kernel looks for its locks. */
    exit_find_parting_writes(thread, identity_of_process);
    thread->call.exclusive = thread->parting_writes.count > 0 && !thread->call.may_block;
    return engine_prepare_exec(thread->lane->engine, thread->task);
}

static int leave_exec(struct thread *thread) {
    tracer_expect_exec(thread->task, 0);
    if (call_failed(thread))
        return 0;
    exit_draft_parting_writes(thread);
    thread_unshare_descriptors(thread, true);
    descriptors_follow_exec(thread_descriptors(thread), thread->task->tid);
    thread->clear_tid_address = thread->rseq.address = 0;
    size_t effects_before = thread->recorder->draft.effects.count;
    int status = image_record(thread);
    if (thread->recorder->draft.effects.count > effects_before)
        thread->id = thread->task->tid;
    relation_follow_exec(thread);
    return status;
}

static int leave_set_tid_address(struct thread *thread) {
    thread->clear_tid_address = thread->call.made.arguments[0];
    return 0;
}

static int leave_sigreturn(struct thread *thread) {
    registers_from_kernel(&thread->task->registers, &thread->task->kernel);
    thread->tracing.has_trap_flag =
        (thread->task->kernel.eflags & FLAG_TRAP) && recorder_has_ticks(thread->recorder);
    thread->tracing.passes_breakpoint =
        (thread->task->kernel.eflags & FLAG_RESUME) && thread->tracing.traps.breakpoints.count;
    draft_registers(thread);
    return draft_vector_state(thread);
}

static int enter_yield(struct thread *thread) {
    thread->lane->slice_given_up = true;
    return tracer_poll(&thread->lane->tracer);
}

/* Whether the kernel would let the thread signal reprise, and so all whom reprise can. */
static bool has_our_rights(const struct thread *thread) {
    AUTO_FREE char *status = thread_read_status(thread);
    const char *line = status ? strstr(status, "\nUid:") : NULL;
    char *rest;
    return line && (strtoul(line + strlen("\nUid:"), &rest, 10) == getuid() ||
                    strtoul(rest, NULL, 10) == getuid());
}

/* Reprise could outlive any other signal that the program sends to the group that they share. */
static int kill_group(struct thread *thread, pid_t target, int signal) {
    if ((signal != SIGKILL && signal != SIGSTOP) || target == -1)
        return 0;
    bool hits_us = target
                       ? target == -getpgrp() && identity_of_process(thread) == thread->process->id
                       : getpgid(thread->process->id) == getpgrp();
    return hits_us && has_our_rights(thread) && relay_send_to_group(signal) ? call_skip(thread, 0)
                                                                            : 0;
}

/* The receiver will see the signal only in its turn. By then it may have a handler for one that it
 * ignores now, and a SIGCONT may have cancelled a stop. */
static int enter_kill(struct thread *thread) {
    struct syscall_call *call = &thread->call.issued;
    bool names_both = call->number == SYS_tgkill || call->number == SYS_rt_tgsigqueueinfo;
    pid_t target = (pid_t)call->arguments[names_both];
    int signal = (int)call->arguments[names_both + 1];
    if (target <= 0)
        return call->number == SYS_kill ? kill_group(thread, target, signal) : 0;
    struct thread *receiver = signal > 0 && signal < NSIG ? identity_find(thread, target) : NULL;
    if (receiver && signal == SIGCONT)
        relation_follow_sigcont(receiver->process);
    if (!receiver || receiver == thread)
        return 0;
    siginfo_t info = {.si_signo = signal, .si_code = SI_TKILL};
    if (signal == SIGSTOP && identity_depth(receiver) == identity_depth(thread))
        info.si_pid = thread->id;
    bool is_ignored = ignored_on_arrival(receiver, &info);
    receiver->call.was_stopped |= signal == SIGSTOP && !is_ignored;
    /* These act when they are sent, and that wait hides the thread's mask. */
    if (is_ignored && signal != SIGCONT && !(signal_bit(signal) & STOP_SIGNALS) &&
        !(receiver->state == THREAD_IN_CALL && receiver->call.made.number == SYS_rt_sigtimedwait))
        call->arguments[names_both + 1] = 0;
    return 0;
}

/* A thread that is killed as it runs loses its last stores. */
static bool may_kill_elsewhere(struct thread *thread) {
    const struct thread *receiver = identity_find(thread, (pid_t)thread->call.made.arguments[0]);
    bool only_asks = thread->call.made.number == SYS_kill && !thread->call.made.arguments[1];
    return !only_asks && (!receiver || receiver->lane != thread->lane);
}

static bool has_objects_to_drop(struct thread *thread) {
    return objects_are_crowded(thread->recorder);
}

const struct hook task_hooks[SYSCALL_HOOKS] = {
    [HOOK_CLONE] = {enter_clone, NULL, .exclusive = true},
    [HOOK_EXEC] = {enter_exec, leave_exec, .meets = has_objects_to_drop},
    [HOOK_KILL] = {enter_kill, .meets = may_kill_elsewhere},
    [HOOK_SET_TID_ADDRESS] = {NULL, leave_set_tid_address, .exclusive = false},
    [HOOK_SIGRETURN] = {NULL, leave_sigreturn, .exclusive = true},
    [HOOK_YIELD] = {enter_yield, NULL, .exclusive = false},
};
