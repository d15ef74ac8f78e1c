/* The waits that fail with EINTR for any signal. A traced task gets even the signals that it
 * ignores, and the wait is then made again. A stream of such signals must not put off its timeout
 * for ever. */
#include <errno.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "record/hooks.h"

enum { NS_PER_MS = 1000000 };

struct timed_wait {
    uint64_t number;
    int argument;  /* The timeout. */
    bool is_in_ms; /* If not, it points to a timespec. */
    int expired_result;
};

static const struct timed_wait *wait_of(const struct call *call) {
    static const struct timed_wait waits[] = {
        {SYS_epoll_wait, 3, true, 0},        {SYS_epoll_pwait, 3, true, 0},
        {SYS_epoll_pwait2, 3, false, 0},     {SYS_rt_sigtimedwait, 2, false, -EAGAIN},
        {SYS_semtimedop, 3, false, -EAGAIN},
    };
    size_t i = 0;
    while (i + 1 < ARRAY_LENGTH(waits) && waits[i].number != call->made.number)
        i++;
    return &waits[i];
}

static int64_t waited_ns(const struct call *call) {
    return (int64_t)(clock_now_ns() - call->wait_start_ns);
}

static int enter_wait(struct thread *thread) {
    struct call *call = &thread->call;
    const struct timed_wait *wait = wait_of(call);
    int timeout_ms = (int)call->made.arguments[wait->argument];
    if (!call->wait_goes_on) {
        call->wait_start_ns = clock_now_ns();
    } else if (wait->is_in_ms && timeout_ms > 0) {
        int64_t left = timeout_ms - waited_ns(call) / NS_PER_MS;
        call->issued.arguments[wait->argument] = left > 0 ? left : 0;
    }
    return 0;
}

/* A timespec cannot be shortened in place, so that wait ends at the first signal past its time. */
static int leave_wait(struct thread *thread) {
    struct call *call = &thread->call;
    const struct timed_wait *wait = wait_of(call);
    struct timespec timeout;
    bool went_on = call->wait_goes_on;
    call->wait_goes_on = false;
    if (!went_on || wait->is_in_ms || call->made.result != -EINTR ||
        !call_read(thread, call->made.arguments[wait->argument], &timeout, sizeof timeout) ||
        (waited_ns(call) - timeout.tv_nsec) < (__int128)timeout.tv_sec * NS_PER_SECOND)
        return 0;
    thread->task->registers.general[RAX] = call->made.result = wait->expired_result;
    call->interrupted = false;
    return 0;
}

const struct hook wait_hooks[SYSCALL_HOOKS] = {
    [HOOK_TIMED_WAIT] = {.enter = enter_wait, .leave = leave_wait},
};
