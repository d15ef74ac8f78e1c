// Inherits robust and priority-inheriting locks from owners that unlock, exit, exec or are killed.
#include "support.h"

static struct {
    pthread_mutex_t lock;
    volatile pid_t owner;
    volatile unsigned long spins;
} * shared;
static pid_t waiter;

static void take_until_awaited(void) {
    CHECK(pthread_mutex_lock(&shared->lock) == 0);
    shared->owner = gettid();
    await_state(waiter, 'S');
}

static void *unlock(void *unused) {
    take_until_awaited();
    CHECK(pthread_mutex_unlock(&shared->lock) == 0);
    return unused;
}

static void *abandon(void *unused) {
    take_until_awaited();
    return unused;
}

static void be_killed(void) {
    take_until_awaited();
    raise(SIGKILL);
}

static void replace_image(void) {
    take_until_awaited();
    execl("/bin/true", "true", NULL);
}

/* What it counts depends on the very moment at which the kernel changes the lock's word. */
static void *watch(void *unused) {
    for (;;) {
        shared->spins += *(volatile unsigned *)&shared->lock % 7;
        sched_yield();
    }
    return unused;
}

static void inherit(int expected) {
    while (!shared->owner)
        sched_yield();
    CHECK(pthread_mutex_lock(&shared->lock) == expected);
    CHECK(!expected || pthread_mutex_consistent(&shared->lock) == 0);
    shared->owner = 0;
    CHECK(pthread_mutex_unlock(&shared->lock) == 0);
    printf("%lu\n", shared->spins);
}

int main(void) {
    shared = map(PAGE, READ_WRITE, MAP_SHARED, -1);
    waiter = getpid();
    start_thread(watch, NULL);
    for (int inherits = 0; inherits < 2; inherits++) {
        pthread_mutexattr_t kind;
        pthread_mutexattr_init(&kind);
        pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
        pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
        pthread_mutexattr_setprotocol(&kind, inherits ? PTHREAD_PRIO_INHERIT : PTHREAD_PRIO_NONE);
        CHECK(pthread_mutex_init(&shared->lock, &kind) == 0);
        for (int i = 0; i < 6; i++) {
            pthread_t thread = start_thread(i % 2 ? abandon : unlock, NULL);
            inherit(i % 2 ? EOWNERDEAD : 0);
            join_thread(thread);
        }
        pid_t child = start_child(be_killed);
        inherit(EOWNERDEAD);
        CHECK(wait_status(child) == SIGKILL);
        child = start_child(replace_image);
        inherit(EOWNERDEAD);
        CHECK(wait_status(child) == 0);
    }
}
