// Checks rcx, r11 and the flags after a system call, a return from a handler, and pushf.
// flags: -static -mno-red-zone
// counters: soft none pmu step>soft soft>step
// slow: soft>step
#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "check.h"

enum { CARRY = 1, TRAP = 0x100, INTERRUPTS = 0x200, GIVEN_RCX = 0x1111, GIVEN_R11 = 0x2222 };

static void on_signal(int number, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    CHECK(registers[REG_RCX] == registers[REG_RIP] && !(registers[REG_EFL] & TRAP));
    registers[REG_RCX] = GIVEN_RCX;
    registers[REG_R11] = GIVEN_R11;
}

struct after_call {
    uint64_t rcx, r11, flags, pc;
};

static struct after_call send_to_self(int number) {
    struct after_call after;
    uint64_t call = SYS_kill;
    asm volatile("stc; syscall; 1: pushfq; pop %1; mov %%r11, %2; lea 1b(%%rip), %3"
                 : "=&c"(after.rcx), "=r"(after.flags), "=r"(after.r11), "=r"(after.pc), "+a"(call)
                 : "D"(getpid()), "S"(number)
                 : "r11", "memory");
    CHECK(call == 0 && (after.flags & (CARRY | TRAP)) == CARRY);
    return after;
}

int main(void) {
    struct after_call after = send_to_self(0);
    CHECK(after.rcx == after.pc && (after.r11 & (TRAP | INTERRUPTS)) == INTERRUPTS);
    printf("pid %d, r11 %lx\n", getpid(), after.r11);

    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO};
    CHECK(sigaction(SIGUSR1, &action, NULL) == 0);
    after = send_to_self(SIGUSR1);
    CHECK(after.rcx == GIVEN_RCX && after.r11 == GIVEN_R11);

    uint16_t narrow;
    uint64_t wide;
    asm volatile("pushfw; pop %0; pushfq; popfq; pushfq; pop %1" : "=r"(narrow), "=r"(wide));
    CHECK(!(narrow & TRAP) && !(wide & TRAP));
}
