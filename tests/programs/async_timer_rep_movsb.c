// Delivers timer signals in the middle of a long rep movsb, which must then resume correctly.
// counters: soft pmu
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#include "check.h"

enum { SIZE = 16 << 20, TICKS = 6 };
static char source[SIZE], target[SIZE];
static volatile long remaining[TICKS];
static volatile sig_atomic_t ticks, inconsistent;

void copy(void *to, const void *from, long size);
extern const char copy_instruction[];
asm(".text\n"
    "copy:             mov %rdx, %rcx\n"
    "copy_instruction: rep movsb\n"
    "                  ret");

static void on_alarm(int number, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    remaining[ticks] = -1;
    if (registers[REG_RIP] == (greg_t)copy_instruction) {
        long done = SIZE - registers[REG_RCX];
        remaining[ticks] = registers[REG_RCX];
        inconsistent |= registers[REG_RSI] != (greg_t)(source + done);
        inconsistent |= registers[REG_RDI] != (greg_t)(target + done);
        inconsistent |= done > 0 && target[done - 1] != source[done - 1];
    }
    if (++ticks < TICKS)
        ualarm(1500, 0);
}

int main(void) {
    struct sigaction action = {.sa_sigaction = on_alarm, .sa_flags = SA_SIGINFO};
    CHECK(sigaction(SIGALRM, &action, NULL) == 0);
    memset(source, getpid() % 255 + 1, SIZE);
    int copies = 0;
    ualarm(1500, 0);
    do {
        source[copies++ * 4099L % SIZE]++;
        copy(target, source, SIZE);
    } while (ticks < TICKS);
    CHECK(!inconsistent && memcmp(source, target, SIZE) == 0);
    for (int i = 0; i < TICKS; i++)
        printf("tick %d with %ld bytes left\n", i, remaining[i]);
    printf("%d copies of %#x\n", copies, target[SIZE - 1] & 0xff);
    return 0;
}
