#include "record/life/spawn.h"

#include <errno.h>
#include <sys/syscall.h>

#include "base/error.h"
#include "record/events/draft.h"
#include "record/signals/muffle.h"
#include "record/state/secrecy.h"
#include "record/tracing/relation.h"

enum { CLONE_FLAGS, CLONE_STACK, CLONE_PARENT_WORD, CLONE_CHILD_WORD };

static uint64_t clone_flags(const struct syscall_call *call) {
    if (call->number == SYS_clone)
        return call->arguments[CLONE_FLAGS];
    return call->number == SYS_vfork ? CLONE_VM | CLONE_VFORK : 0;
}

/* The kernel started the child with the registers that the call was issued with. */
static void take_child_registers(struct task *child, const struct task *parent) {
    child->registers = parent->registers;
    child->registers.general[RAX] = 0;
    child->registers.general[RSP] = child->kernel.rsp;
    child->registers.fs_base = child->kernel.fs_base;
}

int spawn_record(struct thread *parent) {
    struct recorder *recorder = parent->recorder;
    const uint64_t *arguments = parent->call.made.arguments;
    uint64_t flags = clone_flags(&parent->call.made);
    struct task *task = NULL;
    call_set_phase(parent, CALL_SPAWNED);
    int status = tracer_await_child(parent->task, &task);
    /* A child that was killed at birth is recorded all the same: its parent has seen it. */
    if (!task || (status < 0 && status != -ESRCH))
        return status;
    struct thread *child = thread_add(recorder, task, parent, flags);
    task->space = space_inherit(parent->task->space, flags & CLONE_VM);
    task->space->lane = parent->lane->number;
    if (flags & CLONE_CHILD_CLEARTID)
        child->clear_tid_address = arguments[CLONE_CHILD_WORD];
    take_child_registers(task, parent->task);
    DRAFT(recorder, SPAWN,
          .spawn = {child->id, child->process->id,
                    flags & CLONE_VM ? TRACEFMT_SPAWN_SHARES_MEMORY : 0},
          .data = &task->registers, .size = sizeof task->registers);
    if (flags & (CLONE_PARENT_SETTID | CLONE_PIDFD))
        draft_memory(parent, arguments[CLONE_PARENT_WORD], sizeof(int));
    if (flags & CLONE_CHILD_SETTID)
        draft_memory(child, arguments[CLONE_CHILD_WORD], sizeof(int));
    parent->call.may_block = flags & CLONE_VFORK;
    parent->call.exclusive = !parent->call.may_block;
    muffle_clear_child(parent, task); /* It fails only for a child that has been killed. */
    status = engine_add_task(parent->lane->engine, task, parent->task);
    if (status == 0)
        status = secrecy_inherit(child, parent);
    TRY(status == -ESRCH ? 0 : status);
    return relation_follow_spawn(parent, child, flags);
}
