// Takes timer signals in a stretch with no conditional branch that ends in a jump to no code, a
// trap or a faulting load.
// counters: soft pmu
#include <signal.h>
#include <ucontext.h>
#include <unistd.h>

#include "check.h"

enum { SIZE = 4 << 20, ALARMS = 4 };
static char buffer[SIZE];
static volatile sig_atomic_t alarms, faults;

#define FILL_THEN(name, instruction)                                                               \
    void name(void *to, long size);                                                                \
    asm(".text\n" #name ": mov %rsi, %rcx; rep stosb; " instruction "; ud2")
FILL_THEN(jump_nowhere, "jmp *%rcx");
FILL_THEN(trap, "int3");
FILL_THEN(load, "mov (%rcx), %eax");
extern const char way_out[];
asm(".text\nway_out: ret");

static void on_fault(int number, siginfo_t *info, void *context) {
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] = (greg_t)way_out;
    faults++;
}

static void on_alarm(int number) {
    alarms++;
}

static void repeat(void (*routine)(void *, long)) {
    int calls = faults = 0;
    for (int round = alarms = 0; round < ALARMS; round++) {
        ualarm(300, 0);
        for (; alarms == round; calls++)
            routine(buffer, SIZE);
    }
    CHECK(faults == calls);
    printf("%d calls\n", calls);
}

int main(void) {
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};
    CHECK(sigaction(SIGSEGV, &action, NULL) == 0 && sigaction(SIGTRAP, &action, NULL) == 0);
    CHECK(signal(SIGALRM, on_alarm) != SIG_ERR);
    repeat(jump_nowhere);
    repeat(trap);
    repeat(load);
}
