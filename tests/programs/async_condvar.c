// Hands jobs to workers through condition variables in rounds that are separated by a barrier.
// counters: soft none pmu
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

enum { WORKERS = 4, ROUNDS = 4, JOBS = 50 };
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;
static int posted, taken;
static char takers[ROUNDS * JOBS + 1];

static void *worker(void *letter) {
    for (int limit = JOBS; limit <= ROUNDS * JOBS; limit += JOBS) {
        pthread_mutex_lock(&lock);
        while (taken < limit) {
            if (taken < posted) {
                takers[taken++] = (long)letter;
                pthread_cond_broadcast(&changed);
            }
            if (taken < limit)
                pthread_cond_wait(&changed, &lock);
        }
        pthread_mutex_unlock(&lock);
        pthread_barrier_wait(&barrier);
    }
    return NULL;
}

int main(void) {
    pthread_t threads[WORKERS];
    CHECK(pthread_barrier_init(&barrier, NULL, WORKERS + 1) == 0);
    for (long i = 0; i < WORKERS; i++)
        CHECK(pthread_create(&threads[i], NULL, worker, (void *)('a' + i)) == 0);
    for (int round = 1; round <= ROUNDS; round++) {
        pthread_mutex_lock(&lock);
        while (posted < round * JOBS) {
            posted++;
            pthread_cond_broadcast(&changed);
            while (taken < posted)
                pthread_cond_wait(&changed, &lock);
        }
        pthread_mutex_unlock(&lock);
        pthread_barrier_wait(&barrier);
        CHECK(taken == round * JOBS);
    }
    for (int i = 0; i < WORKERS; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);

    struct timespec now;
    CHECK(clock_gettime(CLOCK_REALTIME, &now) == 0 && pthread_mutex_lock(&lock) == 0);
    CHECK(pthread_cond_timedwait(&changed, &lock, &now) == ETIMEDOUT);
    printf("%s\nfinished at %ld ns\n", takers, now.tv_nsec);
    return 0;
}
