/* The calls that limit a thread's resources, and its CPUs: it really runs on its lane's. */
#include <errno.h>
#include <linux/capability.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "base/error.h"
#include "engine/shortcut.h"
#include "record/hooks/hooks.h"
#include "record/life/image.h"
#include "record/signals/sequences.h"
#include "record/state/affinity.h"
#include "record/state/identity.h"
#include "record/state/limits.h"
#include "record/state/scratch.h"
#include "runtime/vdso.h"
#include "tracee/memory.h"
#include "tracee/procfs.h"

static struct thread *named_thread(struct thread *caller, uint64_t id) {
    return (pid_t)id ? identity_find(caller, (pid_t)id) : caller;
}

/* The three calls in one form. An address is 0 if the call has none. */
struct limit_call {
    uint64_t id, new_address, old_address;
    int resource, new_argument;
};

/* What goes to scratch memory. The kernel reads the first member. */
struct replaced_limit {
    struct rlimit issued, wanted;
};

static struct limit_call limit_call_of(const struct thread *thread) {
    const uint64_t *arguments = thread->call.made.arguments;
    if (thread->call.made.number == SYS_prlimit64)
        return (struct limit_call){arguments[0], arguments[2], arguments[3], (int)arguments[1], 2};
    bool sets = thread->call.made.number == SYS_setrlimit;
    return (struct limit_call){0, sets ? arguments[1] : 0, sets ? 0 : arguments[1],
                               (int)arguments[0], 1};
}

static int enter_limit(struct thread *thread) {
    struct limit_call call = limit_call_of(thread);
    struct rlimit wanted;
    if (!limits_name(call.resource) || !call.new_address ||
        !call_read(thread, call.new_address, &wanted, sizeof wanted) ||
        wanted.rlim_cur > wanted.rlim_max)
        return 0;
    const struct thread *owner = named_thread(thread, call.id);
    if (!owner)
        return 0;
    if (limits_pretends(owner->process, call.resource) &&
        wanted.rlim_max > owner->process->limits.of[call.resource].rlim_max &&
        !thread_has_capability(thread, CAP_SYS_RESOURCE))
        return call_skip(thread, -EPERM);
    struct rlimit real = procfs_limit(owner->task->tid, limits_name(call.resource));
    struct replaced_limit replaced = {{wanted.rlim_cur, MAX(wanted.rlim_max, real.rlim_max)},
                                      wanted};
    if (call.resource != RLIMIT_NOFILE)
        replaced.issued.rlim_cur = MAX(wanted.rlim_cur, real.rlim_cur);
    uint64_t address = scratch_claim(thread, sizeof replaced);
    if (!address)
        return call_skip(thread, -ENOMEM);
    thread->call.issued.arguments[call.new_argument] = address;
    return memory_write(thread->task, address, &replaced, sizeof replaced);
}

static int keep_up_pretence(struct thread *thread, struct limit_call call) {
    const struct thread *owner = named_thread(thread, call.id);
    if (owner && limits_pretends(owner->process, call.resource) && call.old_address)
        TRY(memory_write(thread->task, call.old_address, &owner->process->limits.of[call.resource],
                         sizeof(struct rlimit)));
    if (!owner || !thread->call.scratch.start)
        return 0;
    struct replaced_limit replaced;
    TRY(memory_read_all(thread->task, thread->call.scratch.start, &replaced, sizeof replaced));
    limits_pretend(owner->process, call.resource, replaced.wanted);
    return 0;
}

static int leave_limit(struct thread *thread) {
    struct limit_call call = limit_call_of(thread);
    if (call_failed(thread))
        return 0;
    if (call.resource == RLIMIT_STACK && call.new_address)
        image_record_stack_limit(thread);
    return limits_name(call.resource) ? keep_up_pretence(thread, call) : 0;
}

static size_t mask_bytes(uint64_t size) {
    return size < sizeof(cpu_set_t) ? size : sizeof(cpu_set_t);
}

static int leave_get_affinity(struct thread *thread) {
    const struct thread *owner = named_thread(thread, thread->call.made.arguments[0]);
    if (!owner || call_failed(thread))
        return 0;
    return memory_write(thread->task, thread->call.made.arguments[2], &owner->affinity,
                        mask_bytes(thread->call.made.result));
}

static bool names_other(struct thread *thread) {
    const struct thread *owner = named_thread(thread, thread->call.made.arguments[0]);
    return owner && owner->lane != thread->lane;
}

static int enter_set_affinity(struct thread *thread) {
    const uint64_t *arguments = thread->call.made.arguments;
    struct thread *owner = named_thread(thread, thread->call.made.arguments[0]);
    if (!owner)
        return 0;
    cpu_set_t wanted = {0};
    if (!call_read(thread, arguments[2], &wanted, mask_bytes((uint32_t)arguments[1])))
        return call_skip(thread, -EFAULT);
    CPU_AND(&wanted, &wanted, &thread->recorder->allowed_cpus);
    if (CPU_COUNT(&wanted) == 0)
        return call_skip(thread, -EINVAL);
    owner->affinity = wanted;
    sequences_show_cpu(thread, owner);
    if (affinity_note_mask(owner))
        shortcut_hold_back(owner->lane->engine, owner->task);
    return call_skip(thread, 0);
}

static int leave_get_cpu(struct thread *thread) {
    tracee_address address = thread->call.made.arguments[0];
    unsigned cpu = affinity_shown_cpu(thread);
    if (call_failed(thread) || !address)
        return 0;
    return memory_write(thread->task, address, &cpu, sizeof cpu);
}

const struct hook limit_hooks[SYSCALL_HOOKS] = {
    [HOOK_LIMIT] = {.enter = enter_limit, .leave = leave_limit},
    [HOOK_GET_CPU] = {.leave = leave_get_cpu},
    [HOOK_GET_AFFINITY] = {.leave = leave_get_affinity},
    [HOOK_SET_AFFINITY] = {.enter = enter_set_affinity, .meets = names_other},
};
