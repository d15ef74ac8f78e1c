// Stops and continues a busy child, which finally sends SIGTRAP to its own new process group.
// flags: -static
// counters: soft pmu step>soft
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static volatile struct {
    unsigned long spins;
    int finish, traps;
} * shared;

static void on_trap(int number) {
    shared->traps++;
}

static void wait_for_progress(unsigned long from) {
    while (shared->spins == from)
        usleep(1000);
}

int main(void) {
    shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(shared != MAP_FAILED);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
        CHECK(setpgid(0, 0) == 0 && getpgrp() == getpid());
        while (!shared->finish)
            shared->spins++;
        CHECK(signal(SIGTRAP, on_trap) != SIG_ERR && kill(-getpid(), SIGTRAP) == 0);
        _exit(0);
    }

    int status;
    wait_for_progress(0);
    for (int round = 0; round < 3; round++) {
        CHECK(kill(child, SIGSTOP) == 0 && waitpid(child, &status, WUNTRACED) == child);
        CHECK(WIFSTOPPED(status) && WSTOPSIG(status) == SIGSTOP);
        unsigned long frozen = shared->spins;
        usleep(5000);
        CHECK(shared->spins == frozen);
        CHECK(kill(child, SIGCONT) == 0 && waitpid(child, &status, WCONTINUED) == child);
        CHECK(WIFCONTINUED(status));
        wait_for_progress(frozen);
        printf("stopped at %lu spins\n", frozen);
    }
    shared->finish = 1;
    CHECK(waitpid(child, &status, 0) == child && status == 0 && shared->traps == 1);
    printf("finished at %lu spins\n", shared->spins);
    return 0;
}
