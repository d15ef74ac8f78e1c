/* The calls that make, replace and end threads, or that change their registers. */
#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "record/hooks/hooks.h"
#include "record/life/exits.h"
#include "record/life/image.h"
#include "record/signals/muffle.h"
#include "record/signals/relay.h"
#include "record/state/identity.h"
#include "record/state/secrecy.h"
#include "tracee/procfs.h"

enum { CLONE_FLAGS, CLONE_STACK, CLONE_PARENT_WORD, CLONE_CHILD_WORD };

static uint64_t clone_flags(const struct syscall_call *call) {
    if (call->number == SYS_clone)
        return call->arguments[CLONE_FLAGS];
    return call->number == SYS_vfork ? CLONE_VM | CLONE_VFORK : 0;
}

static int enter_clone(struct thread *thread) {
    thread->clones = true;
    if (thread->call.made.number == SYS_clone)
        thread->call.issued.arguments[CLONE_FLAGS] &= ~(uint64_t)CLONE_UNTRACED;
    return 0;
}

/* The kernel started the child with the registers that the call was issued with. */
static void take_child_registers(struct task *child, const struct task *parent) {
    child->registers = parent->registers;
    child->registers.general[RAX] = 0;
    child->registers.general[RSP] = child->kernel.rsp;
    child->registers.fs_base = child->kernel.fs_base;
}

int hook_spawned(struct thread *parent) {
    struct recorder *recorder = parent->recorder;
    const uint64_t *arguments = parent->call.made.arguments;
    uint64_t flags = clone_flags(&parent->call.made);
    struct task *task = NULL;
    parent->clones = false;
    int status = tracer_await_child(parent->task, &task);
    /* A child that was killed at birth is recorded all the same: its parent has seen it. */
    if (!task || (status < 0 && status != -ESRCH))
        return status;
    struct thread *child = recorder_add_thread(recorder, task, parent);
    task->space = space_inherit(parent->task->space, flags & CLONE_VM);
    child->descriptors = descriptors_inherit(parent->descriptors, flags & CLONE_FILES);
    if (flags & CLONE_THREAD)
        child->process = parent->process;
    if (flags & CLONE_CHILD_CLEARTID)
        child->clear_tid_address = arguments[CLONE_CHILD_WORD];
    take_child_registers(task, parent->task);
    DRAFT(recorder, SPAWN,
          .spawn = {child->id, child->process, flags & CLONE_VM ? TRACEFMT_SPAWN_SHARES_MEMORY : 0},
          .data = &task->registers, .size = sizeof task->registers);
    if (flags & (CLONE_PARENT_SETTID | CLONE_PIDFD))
        draft_memory(parent, arguments[CLONE_PARENT_WORD], sizeof(int));
    if (flags & CLONE_CHILD_SETTID)
        draft_memory(child, arguments[CLONE_CHILD_WORD], sizeof(int));
    parent->call.may_block = flags & CLONE_VFORK;
    parent->call.exclusive = !parent->call.may_block;
    muffle_clear_child(parent, task); /* It fails only for a child that has been killed. */
    status = engine_add_task(recorder->engine, task, parent->task);
    if (status == 0)
        status = secrecy_inherit(child, parent);
    return status == -ESRCH ? 0 : status;
}

static int enter_exec(struct thread *thread) {
    tracer_expect_exec(thread->task, thread->process);
    thread->call.may_block = thread->task->space->users > 1;
    /* It has its leader's id by the time that the kernel looks for its locks. */
    exit_find_parting_writes(thread, identity_of_process);
    thread->call.exclusive = thread->parting_writes.count > 0 && !thread->call.may_block;
    return engine_prepare_exec(thread->recorder->engine, thread->task);
}

static int leave_exec(struct thread *thread) {
    tracer_expect_exec(thread->task, 0);
    if (call_failed(thread))
        return 0;
    exit_draft_parting_writes(thread);
    descriptors_unshare(&thread->descriptors);
    descriptors_follow_exec(thread->descriptors, thread->task->tid);
    thread->clear_tid_address = 0;
    size_t effects_before = thread->recorder->draft.effects.count;
    int status = image_record(thread);
    if (thread->recorder->draft.effects.count > effects_before)
        thread->id = thread->task->tid;
    return status;
}

static int leave_set_tid_address(struct thread *thread) {
    thread->clear_tid_address = thread->call.made.arguments[0];
    return 0;
}

static int leave_sigreturn(struct thread *thread) {
    registers_from_kernel(&thread->task->registers, &thread->task->kernel);
    thread->call.interrupted = false; /* What looks like a result is the program's old rax. */
    draft_registers(thread);
    return draft_vector_state(thread);
}

static int enter_yield(struct thread *thread) {
    thread->recorder->slice_given_up = true;
    return tracer_poll(&thread->recorder->tracer);
}

/* Whether the kernel would let the thread signal reprise, and so all whom reprise can. */
static bool has_our_rights(const struct thread *thread) {
    AUTO_FREE char *status = procfs_read(thread->task->tid, "status", NULL);
    const char *line = status ? strstr(status, "\nUid:") : NULL;
    char *rest;
    return line && (strtoul(line + strlen("\nUid:"), &rest, 10) == getuid() ||
                    strtoul(rest, NULL, 10) == getuid());
}

/* Reprise could outlive any other signal that the program sends to the group that they share. */
static int enter_kill(struct thread *thread) {
    pid_t target = (pid_t)thread->call.made.arguments[0];
    int signal = (int)thread->call.made.arguments[1];
    if ((signal != SIGKILL && signal != SIGSTOP) || target > 0 || target == -1)
        return 0;
    bool hits_us = target ? target == -getpgrp() && identity_of_process(thread) == thread->process
                          : getpgid(thread->process) == getpgrp();
    return hits_us && has_our_rights(thread) && relay_send_to_group(signal) ? call_skip(thread, 0)
                                                                            : 0;
}

const struct hook task_hooks[SYSCALL_HOOKS] = {
    [HOOK_CLONE] = {enter_clone, NULL, .exclusive = true},
    [HOOK_EXEC] = {enter_exec, leave_exec, .exclusive = false},
    [HOOK_KILL] = {enter_kill, NULL, .exclusive = false},
    [HOOK_SET_TID_ADDRESS] = {NULL, leave_set_tid_address, .exclusive = false},
    [HOOK_SIGRETURN] = {NULL, leave_sigreturn, .exclusive = true},
    [HOOK_YIELD] = {enter_yield, NULL, .exclusive = false},
};
