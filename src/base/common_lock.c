#include "base/common_lock.h"

#include <errno.h>
#include <sched.h>

#include "base/clock.h"
#include "base/tally.h"

static _Thread_local struct common_lock *joined;
static _Thread_local bool is_held, is_logging;

/* Whoever waits has nothing else to do with its CPU, and would take longer to be woken. */
static void take(void) {
    enum { LONGEST_SPIN_NS = 500000, TRIES_BETWEEN_YIELDS = 64, SLEEP_NS = 1000000 };
    uint64_t asked_ns = clock_now_ns(), now_ns = asked_ns;
    for (unsigned tries = 1; pthread_mutex_trylock(&joined->mutex) != 0; tries++) {
        __builtin_ia32_pause();
        if (tries % TRIES_BETWEEN_YIELDS == 0)
            sched_yield();
        struct timespec deadline = clock_timespec(clock_read_ns(CLOCK_REALTIME) + SLEEP_NS);
        bool has_it = now_ns - asked_ns > LONGEST_SPIN_NS &&
                      pthread_mutex_timedlock(&joined->mutex, &deadline) == 0;
        now_ns = clock_now_ns();
        if (has_it)
            break;
    }
    if (now_ns > asked_ns)
        tallies[TALLY_LOCK_AWAITED_NS] += now_ns - asked_ns;
    joined->taken_ns = now_ns;
    is_held = true;
}

static void count_holding(void) {
    tallies[TALLY_LOCK_HELD_NS] += clock_now_ns() - joined->taken_ns;
}

void common_lock_join(struct common_lock *lock) {
    joined = lock;
    take();
}

void common_lock_leave(void) {
    common_lock_step_aside();
    joined = NULL;
}

bool common_lock_is_joined(void) {
    return joined;
}

void common_lock_await_change(void) {
    count_holding();
    pthread_cond_wait(&joined->changed, &joined->mutex);
    joined->taken_ns = clock_now_ns();
}

void common_lock_announce_change(void) {
    if (joined)
        pthread_cond_broadcast(&joined->changed);
}

uint64_t common_lock_begin_logging(void) {
    if (!joined || is_logging)
        return 0;
    is_logging = true;
    return clock_now_ns();
}

void common_lock_end_logging(const uint64_t *began_ns) {
    if (!*began_ns)
        return;
    tallies[TALLY_LOCK_LOGGING_NS] += clock_now_ns() - *began_ns;
    is_logging = false;
}

bool common_lock_step_aside(void) {
    if (!is_held)
        return false;
    count_holding();
    is_held = false;
    pthread_mutex_unlock(&joined->mutex);
    return true;
}

void common_lock_return(const bool *is_aside) {
    int kept = errno;
    if (*is_aside)
        take();
    errno = kept;
}
