// Sets the trap flag, and gets a trap after each instruction until it clears the flag.
// counters: soft step>soft soft>step
// flags: -static -mno-red-zone
#include <ucontext.h>

#include "support.h"

enum { TRAP_FLAG = 0x100 };

static volatile int traps, traps_wanted;

static void on_trap(int number, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    CHECK(number == SIGTRAP && info->si_code == TRAP_TRACE);
    CHECK(info->si_addr == (void *)registers[REG_RIP] &&
          (traps_wanted == 0 || (registers[REG_EFL] & TRAP_FLAG)));
    if (++traps == traps_wanted)
        registers[REG_EFL] &= ~TRAP_FLAG;
}

int main(void) {
    long flags;
    handle(SIGTRAP, on_trap, 0);
    __asm__ volatile("pushf; orl $0x100, (%%rsp); popf;"
                     "mov $3, %%ecx; 1: dec %%ecx; jnz 1b;"
                     "pushf; mov (%%rsp), %0; andl $~0x100, (%%rsp); popf"
                     : "=r"(flags)::"rcx", "cc", "memory");
    CHECK(traps == 11 && (flags & TRAP_FLAG));

    traps_wanted = 40;
    __asm__ volatile("pushf; orl $0x100, (%%rsp); popf" ::: "cc", "memory");
    while (traps < traps_wanted)
        continue;
    printf("%d %d\n", traps, getpid());
    CHECK(traps == traps_wanted);
}
