#include "record/chaos/alarms.h"

#include <linux/futex.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "tracee/memory.h"

enum time_form { IN_SECONDS, IN_MILLISECONDS, TO_TIMEVAL, TO_TIMESPEC };

struct timed_call {
    uint64_t number;
    enum time_form form;
    int argument;
};

struct timer {
    pid_t process;
    uint64_t maker, id; /* The number of the call that sets it, and its first argument. */
    uint64_t first_ns, interval_ns;
};

static const struct timed_call waits[] = {
    {SYS_nanosleep, TO_TIMESPEC, 0},       {SYS_clock_nanosleep, TO_TIMESPEC, 2},
    {SYS_futex, TO_TIMESPEC, 3},           {SYS_futex_waitv, TO_TIMESPEC, 3},
    {SYS_poll, IN_MILLISECONDS, 2},        {SYS_ppoll, TO_TIMESPEC, 2},
    {SYS_select, TO_TIMEVAL, 4},           {SYS_pselect6, TO_TIMESPEC, 4},
    {SYS_epoll_wait, IN_MILLISECONDS, 3},  {SYS_epoll_pwait, IN_MILLISECONDS, 3},
    {SYS_epoll_pwait2, TO_TIMESPEC, 3},    {SYS_rt_sigtimedwait, TO_TIMESPEC, 2},
    {SYS_semtimedop, TO_TIMESPEC, 3},      {SYS_mq_timedsend, TO_TIMESPEC, 4},
    {SYS_mq_timedreceive, TO_TIMESPEC, 4}, {SYS_io_getevents, TO_TIMESPEC, 4},
    {SYS_io_pgetevents, TO_TIMESPEC, 4},
};

/* Behind a pointer, the interval comes ahead of the first expiry. */
static const struct timed_call setters[] = {
    {SYS_alarm, IN_SECONDS, 0},
    {SYS_setitimer, TO_TIMEVAL, 1},
    {SYS_timer_settime, TO_TIMESPEC, 2},
    {SYS_timerfd_settime, TO_TIMESPEC, 2},
};

static const struct timed_call *find_call(const struct timed_call *table, size_t count,
                                          const struct thread *thread) {
    for (size_t i = 0; i < count; i++)
        if (table[i].number == thread->call.made.number)
            return &table[i];
    return NULL;
}

/* Returns 0 if there is none. `index` counts the structures behind a pointer. */
static uint64_t read_time(const struct thread *thread, const struct timed_call *call, int index) {
    uint64_t argument = thread->call.made.arguments[call->argument], words[2];
    if (call->form == IN_SECONDS)
        return (uint64_t)(unsigned)argument * NS_PER_SECOND;
    if (call->form == IN_MILLISECONDS)
        return (uint64_t)MAX((int)argument, 0) * 1000000;
    if (!argument || memory_read(thread->task, argument + index * sizeof words, words,
                                 sizeof words) != sizeof words)
        return 0;
    return MIN(words[0], UINT32_MAX) * NS_PER_SECOND +
           words[1] % NS_PER_SECOND * (call->form == TO_TIMEVAL ? 1000 : 1);
}

static bool takes_absolute_time(const struct syscall_call *call) {
    switch (call->number) {
    case SYS_futex:
        return (call->arguments[1] & FUTEX_CMD_MASK) != FUTEX_WAIT;
    case SYS_clock_nanosleep:
    case SYS_timer_settime:
    case SYS_timerfd_settime:
        return call->arguments[1] & TIMER_ABSTIME;
    default:
        return call->number == SYS_futex_waitv || call->number == SYS_mq_timedsend ||
               call->number == SYS_mq_timedreceive;
    }
}

/* A timer's clock was chosen long before, but the size of an absolute time gives it away. */
static uint64_t to_monotonic(const struct call *call, uint64_t time) {
    if (time == 0)
        return NO_ALARM;
    if (!takes_absolute_time(&call->made))
        return call->entered_ns + time;
    uint64_t epoch = clock_read_ns(CLOCK_REALTIME) - clock_now_ns();
    return time >= epoch ? time - epoch : time;
}

bool alarms_note_call(struct alarms *alarms, const struct thread *thread) {
    const struct syscall_call *made = &thread->call.made;
    const struct timed_call *setter = find_call(setters, ARRAY_LENGTH(setters), thread);
    bool counts_cpu_time = made->number == SYS_setitimer && made->arguments[0] != ITIMER_REAL;
    if (!setter || made->result < 0 || counts_cpu_time)
        return false;
    bool is_alarm = made->number == SYS_alarm;
    struct timer set = {
        .process = thread->process->id,
        .maker = is_alarm ? SYS_setitimer : made->number,
        .id = is_alarm ? ITIMER_REAL : made->arguments[0],
        .first_ns = to_monotonic(&thread->call, read_time(thread, setter, 1)),
        .interval_ns = is_alarm ? 0 : read_time(thread, setter, 0),
    };
    for (size_t i = alarms->timers.count; i-- > 0;) {
        const struct timer *old = &alarms->timers.items[i];
        if (!recorder_find_task(thread->recorder, old->process) ||
            (old->process == set.process && old->maker == set.maker && old->id == set.id))
            vec_remove(&alarms->timers, i, 1);
    }
    if (set.first_ns != NO_ALARM)
        vec_push(&alarms->timers, set);
    return set.first_ns != NO_ALARM;
}

static uint64_t next_expiry(const struct timer *timer, uint64_t since_ns) {
    if (timer->first_ns >= since_ns)
        return timer->first_ns;
    if (!timer->interval_ns)
        return NO_ALARM;
    return since_ns + timer->interval_ns - (since_ns - timer->first_ns) % timer->interval_ns;
}

uint64_t alarms_find_next(struct alarms *alarms, const struct recorder *recorder,
                          uint64_t since_ns) {
    uint64_t next = NO_ALARM;
    vec_each (timer, &alarms->timers)
        if (recorder_find_task(recorder, timer->process))
            next = MIN(next, next_expiry(timer, since_ns));
    vec_each (thread, &recorder->threads) {
        const struct timed_call *wait = find_call(waits, ARRAY_LENGTH(waits), *thread);
        if (!wait || (*thread)->state != THREAD_IN_CALL || (*thread)->task->stop != TASK_RUNNING)
            continue;
        uint64_t end = to_monotonic(&(*thread)->call, read_time(*thread, wait, 0));
        if (end >= since_ns)
            next = MIN(next, end);
    }
    return next;
}

void alarms_free(struct alarms *alarms) {
    vec_free(&alarms->timers);
}
