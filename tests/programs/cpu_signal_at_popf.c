// Takes signals just before and after popf, where Linux loses track of who set the trap flag.
// flags: -static -mno-red-zone
// counters: soft none pmu step>soft
#include <signal.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "check.h"

enum { TRAP_FLAG = 0x100, UD2_LENGTH = 2 };
static volatile sig_atomic_t handled;

static void on_signal(int number, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    CHECK(!(registers[REG_EFL] & TRAP_FLAG));
    registers[REG_RIP] += number == SIGILL ? UD2_LENGTH : 0;
    handled++;
}

int main(void) {
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO};
    CHECK(sigaction(SIGUSR1, &action, NULL) == 0 && sigaction(SIGILL, &action, NULL) == 0);
    long call = SYS_kill, flags;
    asm volatile("pushfq; syscall; popfq; nop; nop; ud2; pushfq; popfq; nop; pushfq; pop %1"
                 : "+a"(call), "=r"(flags)
                 : "D"(getpid()), "S"(SIGUSR1)
                 : "rcx", "r11");
    CHECK(handled == 2 && !(flags & TRAP_FLAG));
    printf("pid %d\n", getpid());
}
