// Takes timer signals while it computes ahead of a system call. A handler that finds the program at
// the instruction must see the registers from before it.
#include <sys/time.h>
#include <ucontext.h>

#include "support.h"

void compute_then_call(void);
extern const char at_call[];
__asm__("compute_then_call: mov $200000, %ecx; 1: dec %ecx; jnz 1b\n"
        "mov $110, %eax; xor %r11d, %r11d; at_call: syscall; ret"); // getppid

static volatile int alarms, spoilt;

static void look(int number, siginfo_t *info, void *context) {
    const greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    spoilt += registers[REG_RIP] == (greg_t)at_call && (registers[REG_RCX] || registers[REG_R11]);
    alarms++;
}

int main(void) {
    struct timeval period = {.tv_usec = 2000};
    handle(SIGALRM, look, 0);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL) == 0);
    long calls = 0;
    for (; alarms < 50; calls++)
        compute_then_call();
    CHECK(spoilt == 0);
    printf("%ld\n", calls);
}
