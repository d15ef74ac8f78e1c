/* The calls that copy and close descriptors. */
#include <fcntl.h>
#include <linux/close_range.h>

#include "record/files/objects.h"
#include "record/hooks/hooks.h"

/* Linux closes the descriptor even if the call then fails or blocks. */
static int enter_close(struct thread *thread) {
    unsigned fd = thread->call.made.arguments[0];
    descriptors_forget(thread_descriptors(thread), fd, fd);
    return 0;
}

static int leave_close_range(struct thread *thread) {
    const uint64_t *arguments = thread->call.made.arguments;
    if (call_failed(thread))
        return 0;
    if (arguments[2] & CLOSE_RANGE_UNSHARE)
        thread_unshare_descriptors(thread, false);
    if (!(arguments[2] & CLOSE_RANGE_CLOEXEC))
        descriptors_forget(thread_descriptors(thread), arguments[0], arguments[1]);
    return 0;
}

static int leave_dup(struct thread *thread) {
    const struct syscall_call *call = &thread->call.made;
    if (!call_failed(thread))
        descriptors_duplicate(thread_descriptors(thread), (int)call->arguments[0],
                              (int)call->result);
    return 0;
}

static bool asks_for_write_lease(const struct syscall_call *call) {
    return (int)call->arguments[1] == F_SETLEASE && (int)call->arguments[2] == F_WRLCK;
}

static int enter_fcntl(struct thread *thread) {
    if (asks_for_write_lease(&thread->call.made)) {
        thread->recorder->has_write_leases = true;
        objects_close_unused(thread->recorder);
        objects_share_opening(thread, (int)thread->call.made.arguments[0], true);
    }
    return 0;
}

static int leave_fcntl(struct thread *thread) {
    int operation = (int)thread->call.made.arguments[1];
    if (asks_for_write_lease(&thread->call.made) && call_failed(thread))
        objects_share_opening(thread, (int)thread->call.made.arguments[0], false);
    return operation == F_DUPFD || operation == F_DUPFD_CLOEXEC ? leave_dup(thread) : 0;
}

static int leave_unshare(struct thread *thread) {
    if (!call_failed(thread) && (thread->call.made.arguments[0] & CLONE_FILES))
        thread_unshare_descriptors(thread, false);
    return 0;
}

const struct hook descriptor_hooks[SYSCALL_HOOKS] = {
    [HOOK_CLOSE] = {.enter = enter_close},
    [HOOK_CLOSE_RANGE] = {.leave = leave_close_range},
    [HOOK_DUP] = {.leave = leave_dup},
    [HOOK_FCNTL] = {.enter = enter_fcntl, .leave = leave_fcntl},
    [HOOK_UNSHARE] = {.leave = leave_unshare},
};
