/* provoke_traps.h: makes every engine trap: for rdtsc and cpuid, and to place a timer signal. */
#pragma once

#include <cpuid.h>
#include <signal.h>
#include <unistd.h>
#include <x86intrin.h>

#include "check.h"

static volatile sig_atomic_t alarmed;

static void on_alarm(int number) {
    alarmed = 1;
}

/* For `--event mem:ADDR:x`. */
static __attribute__((noinline)) void counted(void) {
    for (volatile int i = 0; i < 20; i++)
        continue;
}

static void provoke_traps(void) {
    unsigned eax, ebx, ecx, edx, passes = 0;
    __cpuid(0, eax, ebx, ecx, edx);
    alarmed = 0;
    CHECK(signal(SIGALRM, on_alarm) != SIG_ERR);
    ualarm(500, 0);
    for (; !alarmed; passes++) {
        counted();
        if (passes % 64 == 63)
            getppid(); /* Without ticks, a signal waits for this. */
    }
    printf("%u passes, time %llu\n", passes, __rdtsc());
}
