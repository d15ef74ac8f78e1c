// Races processes on shared anonymous memory and wakes one of them through a shared futex.
// flags: -static
// counters: soft pmu step>soft
#include <linux/futex.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { CHILDREN = 2 };
static struct {
    atomic_int started, stop;
    atomic_ulong exact;
    volatile unsigned long racy, steps[CHILDREN];
} * shared;

static void compete(int index) {
    CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
    shared->started++;
    CHECK(syscall(SYS_futex, &shared->started, FUTEX_WAKE, 1, NULL, NULL, 0) >= 0);
    do {
        shared->racy = shared->racy * 31 + index + 1;
        shared->exact++;
        shared->steps[index]++;
    } while (!shared->stop);
    _exit(0);
}

int main(void) {
    shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(shared != MAP_FAILED);
    for (int i = 0; i < CHILDREN; i++) {
        pid_t child = fork();
        CHECK(child >= 0);
        if (child == 0)
            compete(i);
    }
    for (int seen; (seen = shared->started) < CHILDREN;)
        syscall(SYS_futex, &shared->started, FUTEX_WAIT, seen, NULL, NULL, 0);
    for (int i = 0; i < 3; i++) {
        usleep(8000);
        printf("sample %d: count %lu, hash %lx\n", i, shared->exact, shared->racy);
    }
    shared->stop = 1;
    for (int i = 0, status; i < CHILDREN; i++)
        CHECK(wait(&status) > 0 && status == 0);
    CHECK(shared->exact == shared->steps[0] + shared->steps[1]);
    printf("steps %lu and %lu, hash %lx\n", shared->steps[0], shared->steps[1], shared->racy);
    return 0;
}
