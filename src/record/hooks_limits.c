/* The calls that limit a thread's resources. All threads really share one CPU with the supervisor,
 * and keep their hard limit on descriptors, so that reprise can borrow one from a full table. */
#include <errno.h>
#include <linux/capability.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/error.h"
#include "record/hooks.h"
#include "record/identity.h"
#include "record/image.h"
#include "record/scratch.h"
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
    struct rlimit issued;
    rlim_t ceiling;
};

static struct limit_call limit_call_of(const struct thread *thread) {
    const uint64_t *arguments = thread->call.made.arguments;
    if (thread->call.made.number == SYS_prlimit64)
        return (struct limit_call){arguments[0], arguments[2], arguments[3], (int)arguments[1], 2};
    bool sets = thread->call.made.number == SYS_setrlimit;
    return (struct limit_call){0, sets ? arguments[1] : 0, sets ? 0 : arguments[1],
                               (int)arguments[0], 1};
}

static bool may_raise_limits(const struct thread *thread) {
    AUTO_FREE char *status = procfs_read(thread->task->tid, "status", NULL);
    return procfs_field(status, "CapEff:", 16) >> CAP_SYS_RESOURCE & 1;
}

static int enter_limit(struct thread *thread) {
    struct limit_call call = limit_call_of(thread);
    struct rlimit wanted;
    if (call.resource != RLIMIT_NOFILE || !call.new_address ||
        !call_read(thread, call.new_address, &wanted, sizeof wanted) ||
        wanted.rlim_cur > wanted.rlim_max)
        return 0;
    const struct thread *owner = named_thread(thread, call.id);
    if (!owner)
        return 0;
    if (owner->descriptor_ceiling && wanted.rlim_max >= owner->descriptor_ceiling &&
        !may_raise_limits(thread))
        return call_skip(thread, -EPERM);
    struct replaced_limit replaced = {wanted, wanted.rlim_max};
    rlim_t real = procfs_limit(owner->task->tid, "Max open files").rlim_max;
    if (wanted.rlim_max < real)
        replaced.issued.rlim_max = real;
    uint64_t address = scratch_claim(thread, sizeof replaced);
    if (!address)
        return call_skip(thread, -ENOMEM);
    thread->call.issued.arguments[call.new_argument] = address;
    return memory_write(thread->task, address, &replaced, sizeof replaced);
}

static int follow_descriptor_limit(struct thread *thread, struct limit_call call) {
    const struct thread *owner = named_thread(thread, call.id);
    if (owner && owner->descriptor_ceiling && call.old_address)
        TRY(memory_write(thread->task, call.old_address + offsetof(struct rlimit, rlim_max),
                         &(rlim_t){owner->descriptor_ceiling - 1}, sizeof(rlim_t)));
    if (!owner || !thread->call.scratch.start)
        return 0;
    struct replaced_limit replaced;
    TRY(memory_read_all(thread->task, thread->call.scratch.start, &replaced, sizeof replaced));
    vec_each (other, &thread->recorder->threads)
        if ((*other)->process == owner->process)
            (*other)->descriptor_ceiling = replaced.ceiling + 1;
    return 0;
}

static int leave_limit(struct thread *thread) {
    struct limit_call call = limit_call_of(thread);
    if (call_failed(thread))
        return 0;
    if (call.resource == RLIMIT_STACK && call.new_address)
        image_record_stack_limit(thread);
    return call.resource == RLIMIT_NOFILE ? follow_descriptor_limit(thread, call) : 0;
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
    return call_skip(thread, 0);
}

const struct hook limit_hooks[SYSCALL_HOOKS] = {
    [HOOK_LIMIT] = {.enter = enter_limit, .leave = leave_limit},
    [HOOK_GET_AFFINITY] = {.leave = leave_get_affinity},
    [HOOK_SET_AFFINITY] = {.enter = enter_set_affinity},
};
