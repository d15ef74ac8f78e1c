// Runs a statically linked program that uses thread-local storage, a signal and clocks.
// flags: -static
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

static __thread volatile long local = 7;
static volatile sig_atomic_t sender;

static void on_signal(int number, siginfo_t *info, void *context) {
    sender = info->si_pid;
}

int main(void) {
    CHECK(getauxval(AT_BASE) == 0);
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO};
    CHECK(sigaction(SIGUSR1, &action, NULL) == 0);
    CHECK(raise(SIGUSR1) == 0 && sender == getpid());

    CHECK(local == 7);
    local = gettid();
    CHECK(local == getpid());

    struct timespec now;
    unsigned noise;
    CHECK(clock_gettime(CLOCK_REALTIME, &now) == 0 && getentropy(&noise, sizeof noise) == 0);
    double sine = sin(noise), cosine = cos(noise);
    CHECK(fabs(sine * sine + cosine * cosine - 1) < 1e-12);
    printf("pid %d, tid %ld, heap %p, stack %p\n", sender, local, malloc(1), (void *)&now);
    printf("time %ld.%09ld, sin(%u) = %a\n", now.tv_sec, now.tv_nsec, noise, sine);
    return 0;
}
