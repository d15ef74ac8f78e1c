// Ends an endless loop from a timer handler by editing the saved pc, registers and signal mask.
// flags: -static
// counters: soft pmu step>soft
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#include "check.h"

static unsigned long gift, seen_count;

// Returns r8 + xmm3 and stores the loop count, but only if something moves the pc to way_out.
unsigned long endless(unsigned long *count);
extern const char loop_start[], way_out[];
asm(".text\n"
    "endless:    xor %ecx, %ecx\n"
    "loop_start: add $1, %rcx\n"
    "            jnz loop_start\n"
    "            ud2\n"
    "way_out:    mov %rcx, (%rdi)\n"
    "            movq %xmm3, %rax\n"
    "            add %r8, %rax\n"
    "            ret");

static void on_alarm(int number, siginfo_t *info, void *raw) {
    ucontext_t *context = raw;
    greg_t *registers = context->uc_mcontext.gregs;
    if (registers[REG_RIP] < (greg_t)loop_start || registers[REG_RIP] >= (greg_t)way_out) {
        static int misses;
        CHECK(++misses < 200);
        ualarm(2000, 0);
        return;
    }
    seen_count = registers[REG_RCX];
    registers[REG_RIP] = (greg_t)way_out;
    registers[REG_R8] = seen_count;
    memcpy(&context->uc_mcontext.fpregs->_xmm[3], &gift, sizeof gift);
    sigaddset(&context->uc_sigmask, SIGUSR2);
}

int main(void) {
    struct sigaction action = {.sa_sigaction = on_alarm, .sa_flags = SA_SIGINFO};
    CHECK(sigaction(SIGALRM, &action, NULL) == 0);
    for (int round = 0; round < 4; round++) {
        unsigned long count;
        sigset_t none, mask;
        sigemptyset(&none);
        CHECK(getentropy(&gift, sizeof gift) == 0);
        ualarm(2000, 0);
        unsigned long result = endless(&count);
        CHECK(count == seen_count && result == gift + count);
        CHECK(sigprocmask(SIG_SETMASK, &none, &mask) == 0 && sigismember(&mask, SIGUSR2));
        printf("left after %lu iterations with %lx\n", count, result);
    }
    return 0;
}
