#include "record/hooks/locks.h"

#include <errno.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/error.h"
#include "record/hooks/hooks.h"
#include "tracee/inject.h"
#include "tracee/layout.h"
#include "tracee/procfs.h"

/* The capability counts only in the first user namespace, which maps every id. */
static uint64_t lock_limit(const struct thread *thread) {
    AUTO_FREE char *users = procfs_read(thread->task->tid, "uid_map", NULL);
    if (thread_has_capability(thread, CAP_IPC_LOCK) && (!users || strstr(users, " 4294967295\n")))
        return RLIM_INFINITY;
    return procfs_limit(thread->task->tid, "Max locked memory").rlim_cur;
}

/* As with mlockall, it is no error that some pages cannot be brought in. */
static int lock_range(struct thread *thread, uint64_t start, uint64_t end, int flags) {
    int status = INJECT_STATUS(thread->task, SYS_mlock2, start, end - start,
                               flags & MCL_ONFAULT ? MLOCK_ONFAULT : 0);
    return status == -ESRCH ? status : 0;
}

/* Returns 1 if the mappings are over the limit. Only the kernel knows how far a stack has grown. */
static int lock_current(struct thread *thread, int flags, uint64_t limit) {
    AUTO_FREE char *text = procfs_read(thread->task->tid, "maps", NULL);
    if (!text)
        return 1;
    VEC(struct range) ranges = {0};
    uint64_t total = 0;
    struct procfs_mapping mapping;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        if (!procfs_parse_mapping(line, &mapping) || mapping.start >= USER_SPACE_END ||
            space_is_reserved(thread->task->space, mapping.start, mapping.end))
            continue;
        vec_push(&ranges, (struct range){mapping.start, mapping.end});
        total += mapping.end - mapping.start;
    }
    int status = total > limit;
    for (size_t i = 0; i < ranges.count && status == 0; i++)
        status = lock_range(thread, ranges.items[i].start, ranges.items[i].end, flags);
    vec_free(&ranges);
    return status;
}

/* With no flags the kernel does nothing, but the program's seccomp filter still has its say. */
static int enter_lock_all(struct thread *thread) {
    thread->call.issued.arguments[0] = 0;
    return 0;
}

static int leave_lock_all(struct thread *thread) {
    int flags = (int)thread->call.made.arguments[0], kinds = flags & ~MCL_ONFAULT;
    if (thread->call.made.result != -EINVAL || !kinds || (kinds & ~(MCL_CURRENT | MCL_FUTURE)))
        return 0;
    uint64_t limit = lock_limit(thread);
    if (limit == 0)
        return call_return(thread, -EPERM);
    int is_over = flags & MCL_CURRENT ? lock_current(thread, flags, limit) : 0;
    TRY(is_over);
    if (is_over)
        return call_return(thread, -ENOMEM);
    thread->task->space->future_locks = flags & MCL_FUTURE ? flags : 0;
    if (flags & MCL_FUTURE) {
        process_stop_call(thread->process, SYS_mmap);
        process_stop_call(thread->process, SYS_brk);
    }
    return call_return(thread, 0);
}

static int leave_unlock_all(struct thread *thread) {
    if (!call_failed(thread))
        thread->task->space->future_locks = 0;
    return 0;
}

static bool has_room_for(const struct thread *thread, uint64_t length) {
    AUTO_FREE char *status = thread_read_status(thread);
    uint64_t limit = lock_limit(thread), locked = procfs_field(status, "VmLck:", 10) * 1024;
    return length <= limit && locked <= limit - length;
}

/* A break of 0 is refused as any other bad one is. */
void locks_check_call(struct thread *thread) {
    const struct space *space = thread->task->space;
    struct call *call = &thread->call;
    if (!space->future_locks)
        return;
    uint64_t break_end = page_ceiling(call->made.arguments[0]);
    if (call->made.number == SYS_mmap &&
        !has_room_for(thread, page_ceiling(call->made.arguments[1])))
        call_skip(thread, -EAGAIN);
    else if (call->made.number == SYS_brk && break_end > space->break_end &&
             !has_room_for(thread, break_end - space->break_end))
        call->issued.arguments[0] = 0;
}

int locks_follow_call(struct thread *thread) {
    int flags = thread->task->space->future_locks;
    vec_each (effect, &thread->recorder->draft.effects)
        if (flags && effect->kind == TRACEFMT_EFFECT_MAP)
            TRY(lock_range(thread, effect->map.address, effect->map.address + effect->map.length,
                           flags));
    return 0;
}

const struct hook lock_hooks[SYSCALL_HOOKS] = {
    [HOOK_LOCK_ALL] = {.enter = enter_lock_all, .leave = leave_lock_all},
    [HOOK_UNLOCK_ALL] = {.leave = leave_unlock_all},
};
