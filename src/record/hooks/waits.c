/* A wait that was interrupted for nothing is made again for the time that it has left. */
#include "record/hooks/waits.h"

#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "record/hooks/hooks.h"
#include "record/signals/muffle.h"
#include "record/state/scratch.h"
#include "tracee/memory.h"

enum { NS_PER_US = 1000, NS_PER_MS = 1000000 };

static const struct timed_wait timed_waits[] = {
    {SYS_epoll_wait, 3, NS_PER_MS, false},
    {SYS_epoll_pwait, 3, NS_PER_MS, false},
    {SYS_epoll_pwait2, 3, 1, false},
    {SYS_rt_sigtimedwait, 2, 1, false},
    {SYS_semtimedop, 3, 1, false},
    {SYS_io_getevents, 4, 1, false},
    {SYS_io_pgetevents, 4, 1, false},
    {SYS_select, 4, NS_PER_US, true},
    {SYS_pselect6, 4, 1, true},
    {SYS_ppoll, 2, 1, true},
    {SYS_poll, 2, NS_PER_MS, false},
};

const struct timed_wait *timed_wait_of(uint64_t number) {
    for (size_t i = 0; i < ARRAY_LENGTH(timed_waits); i++)
        if (timed_waits[i].number == number)
            return &timed_waits[i];
    return NULL;
}

static int shorten(struct thread *thread, const struct timed_wait *wait, tracee_address room) {
    struct call *call = &thread->call;
    uint64_t *timeout = &call->issued.arguments[wait->argument];
    struct timespec left;
    if (wait->unit_ns == NS_PER_MS) {
        int64_t waited_ns = (int64_t)(call->entered_ns - call->wait_start_ns);
        if ((int)*timeout > 0)
            *timeout = MAX((int)*timeout - waited_ns / NS_PER_MS, 0);
        return 0;
    }
    if (!call_read(thread, *timeout, &left, sizeof left) || (uint64_t)left.tv_sec > INT32_MAX)
        return 0;
    bool is_updated =
        wait->counts_down && space_permits(thread->task->space, *timeout, sizeof left, PROT_WRITE);
    if (!call->deadline_ns)
        call->deadline_ns = (is_updated ? call->entered_ns : call->wait_start_ns) +
                            left.tv_sec * NS_PER_SECOND + (uint64_t)left.tv_nsec * wait->unit_ns;
    int64_t left_ns = MAX((int64_t)(call->deadline_ns - call->entered_ns), 0);
    left = (struct timespec){left_ns / NS_PER_SECOND, left_ns % NS_PER_SECOND / wait->unit_ns};
    if (!is_updated)
        *timeout = room;
    TRY(memory_write(thread->task, *timeout, &left, sizeof left));
    if (is_updated)
        draft_memory(thread, *timeout, sizeof left);
    return 0;
}

static int enter_wait(struct thread *thread) {
    const struct call *call = &thread->call;
    bool has_waited = call->entered_ns != call->wait_start_ns;
    if (!has_waited && !muffle_respite(thread))
        return 0;
    tracee_address room = scratch_claim(thread, sizeof(struct timespec) + MUFFLE_ROOM);
    if (!room)
        return 0;
    const struct timed_wait *wait = timed_wait_of(call->made.number);
    if (has_waited && wait)
        TRY(shorten(thread, wait, room));
    return muffle_replace_mask(thread, room + sizeof(struct timespec));
}

const struct hook wait_hooks[SYSCALL_HOOKS] = {
    [HOOK_TIMED_WAIT] = {.enter = enter_wait},
};
