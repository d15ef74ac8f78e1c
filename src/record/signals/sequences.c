#include "record/signals/sequences.h"

#include <errno.h>
#include <linux/rseq.h>
#include <sys/syscall.h>

#include "base/error.h"
#include "record/events/draft.h"
#include "record/state/affinity.h"
#include "tracee/inject.h"
#include "tracee/memory.h"

enum { SMALLEST_AREA = 32 };

struct cpu_ids {
    uint32_t at_start, now;
};

static struct cpu_ids ids_for(const struct thread *thread) {
    unsigned cpu = affinity_shown_cpu(thread);
    return (struct cpu_ids){cpu, cpu};
}

int sequences_find(struct thread *thread) {
    struct rseq_report found;
    int status = task_ptrace(thread->task, GET_RSEQ_CONFIGURATION, sizeof found, &found);
    if (status < 0)
        return status == -EIO ? error_set(ENOSYS, "that needs Linux 5.13 or later") : status;
    thread->rseq = (struct rseq_area){found.address, found.size, found.signature, true};
    sequences_abort(thread);
    return 0;
}

int sequences_take_over(struct thread *thread) {
    struct rseq_area *area = &thread->rseq;
    if (!area->address)
        return 0;
    TRY(INJECT_STATUS(thread->task, SYS_rseq, area->address, area->size, RSEQ_FLAG_UNREGISTER,
                      area->signature));
    area->is_in_kernel = false;
    struct cpu_ids ids = ids_for(thread);
    return memory_write(thread->task, area->address, &ids, sizeof ids);
}

int sequences_hand_back(struct thread *thread) {
    const struct rseq_area *area = &thread->rseq;
    if (!area->address || area->is_in_kernel)
        return 0;
    sequences_abort(thread);
    return INJECT_STATUS(thread->task, SYS_rseq, area->address, area->size, 0, area->signature);
}

int sequences_emulate(struct thread *thread) {
    const uint64_t *arguments = thread->call.made.arguments;
    struct rseq_area *own = &thread->rseq,
                     given = {arguments[0], arguments[1], arguments[3], false};
    uint32_t flags = arguments[2];
    bool is_same = own->address && own->address == given.address && own->size == given.size;
    if (flags & ~RSEQ_FLAG_UNREGISTER || (!is_same && (flags || own->address)) ||
        given.address % SMALLEST_AREA || given.size < SMALLEST_AREA)
        return call_skip(thread, -EINVAL);
    if (is_same && own->signature != given.signature)
        return call_skip(thread, -EPERM);
    if (is_same && !flags)
        return call_skip(thread, -EBUSY);
    struct cpu_ids ids = flags ? (struct cpu_ids){0, RSEQ_CPU_ID_UNINITIALIZED} : ids_for(thread);
    if (!draft_store(thread, given.address, &ids, sizeof ids))
        return call_skip(thread, -EFAULT);
    *own = flags ? (struct rseq_area){0} : given;
    return call_skip(thread, 0);
}

void sequences_show_cpu(struct thread *caller, const struct thread *owner) {
    struct cpu_ids ids = ids_for(owner);
    if (owner->rseq.address && owner->task->space == caller->task->space)
        draft_store(caller, owner->rseq.address, &ids, sizeof ids);
}

bool sequences_abort(struct thread *thread) {
    struct task *task = thread->task;
    tracee_address address;
    struct rseq_cs sequence;
    if (!thread->rseq.address ||
        memory_read(task, thread->rseq.address + offsetof(struct rseq, rseq_cs), &address,
                    sizeof address) != sizeof address ||
        !address || memory_read(task, address, &sequence, sizeof sequence) != sizeof sequence ||
        task->registers.pc - sequence.start_ip >= sequence.post_commit_offset)
        return false;
    task->registers.pc = sequence.abort_ip;
    return true;
}

int sequences_begin_turn(struct thread *thread) {
    if (thread->state != THREAD_READY || thread->adrift || !sequences_abort(thread))
        return 0;
    draft_begin(thread, TRACEFMT_EVENT_PREEMPTION, TRACEFMT_REACH_NOWHERE);
    draft_registers(thread);
    return draft_commit(thread->recorder);
}
