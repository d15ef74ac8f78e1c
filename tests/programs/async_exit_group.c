// Ends a process with exit_group from one thread while the others are blocked or spinning.
// flags: -static
// counters: soft pmu step>soft
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { READ, FUTEX, SLEEP, POLL, PAUSE, SPIN, KINDS };
static atomic_int started;
static volatile unsigned long spins;
static int silent[2];
static sem_t never;

// With no conditional branch to count, replay may have to stop at every pass, so passes are slow.
static void spin(void) {
    for (;; spins++)
        asm volatile(".rept 32; pause; .endr");
}

static void *get_stuck(void *kind) {
    char byte;
    started++;
    switch ((long)kind) {
    case READ:
        CHECK(read(silent[0], &byte, 1) == 1);
        break;
    case FUTEX:
        sem_wait(&never);
        break;
    case SLEEP:
        sleep(100);
        break;
    case POLL:
        poll(&(struct pollfd){.fd = silent[0], .events = POLLIN}, 1, -1);
        break;
    case PAUSE:
        pause();
        break;
    case SPIN:
        spin();
    }
    _exit(1);
}

static void *end_process(void *code) {
    do
        usleep(3000);
    while (started < KINDS);
    dprintf(STDOUT_FILENO, "thread %d ends the process after %lu spins\n", gettid(), spins);
    _exit((long)code);
}

int main(void) {
    long code = getpid() % 100 + 2;
    CHECK(pipe(silent) == 0 && sem_init(&never, 0, 0) == 0);
    pid_t child = fork();
    if (child == 0) {
        pthread_t thread;
        for (long kind = 0; kind < KINDS; kind++)
            CHECK(pthread_create(&thread, NULL, get_stuck, (void *)kind) == 0);
        CHECK(pthread_create(&thread, NULL, end_process, (void *)code) == 0);
        pthread_join(thread, NULL);
        _exit(1);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == W_EXITCODE(code, 0));
    printf("child %d exited with %ld\n", child, code);
    return 0;
}
