// Interrupts a loop that has no conditional branch and whose only progress is in a vector register.
// flags: -static
// counters: soft pmu step>soft
// slow: lanes snapshots
#include <signal.h>
#include <stdint.h>
#include <ucontext.h>
#include <unistd.h>

#include "check.h"

// Returns the number of passes, once something has moved the pc to way_out.
uint64_t count_in_xmm0(void);
extern const char loop_start[], way_out[];
asm(".text\n"
    "count_in_xmm0: pxor %xmm0, %xmm0\n"
    "               pcmpeqd %xmm1, %xmm1\n"
    "loop_start:    psubq %xmm1, %xmm0\n"
    "               .rept 8; pause; .endr\n"
    "               jmp loop_start\n"
    "way_out:       movq %xmm0, %rax\n"
    "               ret");

static void on_alarm(int number, siginfo_t *info, void *context) {
    greg_t *pc = &((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    if (*pc > (greg_t)loop_start && *pc < (greg_t)way_out)
        *pc = (greg_t)way_out;
    else
        ualarm(1000, 0);
}

int main(void) {
    struct sigaction action = {.sa_sigaction = on_alarm, .sa_flags = SA_SIGINFO};
    CHECK(sigaction(SIGALRM, &action, NULL) == 0);
    ualarm(1000, 0);
    uint64_t passes = count_in_xmm0();
    CHECK(passes > 0);
    printf("%lu passes\n", passes);
}
