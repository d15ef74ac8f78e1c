/* common_lock.h: one lock, which the threads of a team hold whenever they work on what they share.
 * They step aside from it only for long work of their own, and to wait. For a thread that has
 * joined none, stepping aside does nothing. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

struct common_lock {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    uint64_t taken_ns;
};
#define COMMON_LOCK_INITIALIZER                                                                    \
    { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0 }

/* The calling thread holds it from the one to the other. */
void common_lock_join(struct common_lock *lock);
void common_lock_leave(void);
bool common_lock_is_joined(void);

/* Steps aside until the next announcement, or a little less. */
void common_lock_await_change(void);
void common_lock_announce_change(void);

/* Tallies the rest of the scope as time that the lock is held for logging. */
#define AUTO_LOGGING                                                                               \
    __attribute__((unused, cleanup(common_lock_end_logging))) uint64_t logging_ns =                \
        common_lock_begin_logging()
uint64_t common_lock_begin_logging(void);
void common_lock_end_logging(const uint64_t *began_ns);

/* Steps aside for the rest of the scope. It keeps errno. */
#define AUTO_ASIDE                                                                                 \
    __attribute__((unused, cleanup(common_lock_return))) bool is_aside = common_lock_step_aside()
bool common_lock_step_aside(void);
void common_lock_return(const bool *is_aside);
