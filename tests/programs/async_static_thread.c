// Starts a thread in a statically linked program and checks that it has its own thread-local data.
// flags: -static
// counters: soft none pmu step>soft
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "check.h"

static __thread volatile long local = 7;

static void *worker(void *unused) {
    CHECK(local == 7);
    local = gettid();
    printf("thread %ld keeps its data at %p\n", local, (void *)&local);
    return (void *)local;
}

int main(void) {
    pthread_t thread;
    void *tid;
    CHECK(getauxval(AT_BASE) == 0);
    local = 8;
    CHECK(pthread_create(&thread, NULL, worker, NULL) == 0);
    CHECK(pthread_join(thread, &tid) == 0 && local == 8 && (long)tid != getpid());
    printf("leader %d keeps its data at %p\n", getpid(), (void *)&local);
    return 0;
}
