// Interrupts a loop that has no conditional branch and whose only progress is a word in memory.
// No register tells the passes apart.
// flags: -static
// counters: soft pmu step>soft
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "check.h"

enum { TICKS = 3 };
static volatile unsigned long counter, samples[TICKS + 1];
static volatile sig_atomic_t ticks;
static sigjmp_buf finished;

static void on_alarm(int number) {
    if (counter != samples[ticks])
        samples[++ticks] = counter;
    if (ticks == TICKS)
        siglongjmp(finished, 1);
    ualarm(2000, 0);
}

int main(void) {
    CHECK(signal(SIGALRM, on_alarm) != SIG_ERR);
    if (sigsetjmp(finished, 1) == 0) {
        ualarm(2000, 0);
        // The comparison makes even the flags identical each time the jump is reached.
        asm volatile("1: incq %0\n"
                     "   cmp %%eax, %%eax\n"
                     "   jmp 1b"
                     : "+m"(counter)
                     :
                     : "cc");
    }
    CHECK(counter == samples[TICKS]);
    for (int i = 1; i <= TICKS; i++) {
        CHECK(samples[i] > samples[i - 1]);
        printf("tick %d at count %lu\n", i, samples[i]);
    }
    return 0;
}
