// Cancels threads that are blocked, polling for cancellation or spinning, and runs their cleanup.
// flags: -fexceptions
// counters: soft pmu
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "check.h"

enum { BLOCKED, POLLING, ASYNCHRONOUS, KINDS };
static int silent[2];
static atomic_int started, cleaned_by;
static volatile unsigned long spins;

static void clean_up(void *unused) {
    cleaned_by = gettid();
}

static void wait_to_be_cancelled(long kind) {
    char byte;
    if (kind == ASYNCHRONOUS)
        pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
    started = gettid();
    if (kind == BLOCKED)
        CHECK(read(silent[0], &byte, 1) == 1);
    for (;;) {
        spins++;
        if (kind == POLLING)
            pthread_testcancel();
    }
}

static void *victim(void *kind) {
    // Calling through a pointer keeps the call inside the region that the cleanup covers.
    void (*volatile body)(long) = wait_to_be_cancelled;
    pthread_cleanup_push(clean_up, NULL);
    body((long)kind);
    pthread_cleanup_pop(0);
    return NULL;
}

int main(void) {
    CHECK(pipe(silent) == 0);
    for (long kind = 0; kind < KINDS; kind++) {
        pthread_t thread;
        void *result;
        started = spins = 0;
        CHECK(pthread_create(&thread, NULL, victim, (void *)kind) == 0);
        do
            usleep(3000);
        while (started == 0);
        CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0);
        CHECK(result == PTHREAD_CANCELED && cleaned_by == started);
        printf("thread %d of kind %ld cancelled after %lu spins\n", started, kind, spins);
    }
    return 0;
}
