/* The waits that fail with EINTR for any signal. Where muffle.h cannot keep an ignored one away,
 * the wait is made again, for the time that it has left. */
#include <sys/param.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "record/hooks/hooks.h"
#include "record/state/scratch.h"
#include "tracee/memory.h"

enum { NS_PER_MS = 1000000 };

static int shorten_timespec(struct thread *thread, uint64_t *argument, int64_t waited_ns) {
    struct timespec left;
    if (!call_read(thread, *argument, &left, sizeof left))
        return 0;
    __int128 left_ns = MAX((__int128)left.tv_sec * NS_PER_SECOND + left.tv_nsec - waited_ns, 0);
    left = (struct timespec){(time_t)(left_ns / NS_PER_SECOND), (long)(left_ns % NS_PER_SECOND)};
    uint64_t copy = scratch_claim(thread, sizeof left);
    if (!copy)
        return 0;
    *argument = copy;
    return memory_write(thread->task, copy, &left, sizeof left);
}

static int enter_wait(struct thread *thread) {
    struct call *call = &thread->call;
    uint64_t number = call->made.number;
    uint64_t *timeout = &call->issued.arguments[number == SYS_rt_sigtimedwait ? 2 : 3];
    int64_t waited_ns = (int64_t)(call->entered_ns - call->wait_start_ns);
    if (waited_ns == 0)
        return 0;
    if (number != SYS_epoll_wait && number != SYS_epoll_pwait)
        return shorten_timespec(thread, timeout, waited_ns);
    if ((int)*timeout > 0)
        *timeout = MAX((int)*timeout - waited_ns / NS_PER_MS, 0);
    return 0;
}

const struct hook wait_hooks[SYSCALL_HOOKS] = {
    [HOOK_TIMED_WAIT] = {.enter = enter_wait},
};
