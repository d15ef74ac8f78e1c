// Waits in pause for a handled signal, under a stream of ignored ones that only a tracer sees.
// A handler must end the wait, and never find it about to be made again.
#include <sys/time.h>
#include <time.h>
#include <ucontext.h>

#include "support.h"

/* rcx is 0 until the call has been made. */
long wait_for_signal(void);
extern const char at_call[];
__asm__("wait_for_signal: mov $34, %eax; xor %ecx, %ecx; at_call: syscall; ret");

static volatile int missed;

static void look(int number, siginfo_t *info, void *context) {
    (void)number, (void)info;
    const greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    missed += registers[REG_RIP] == (greg_t)at_call && registers[REG_RCX] != 0;
}

int main(void) {
    struct sigevent ignored = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGWINCH};
    struct timespec often = {.tv_nsec = 170000};
    struct timeval seldom = {.tv_usec = 1003};
    timer_t timer;
    handle(SIGALRM, look, 0);
    CHECK(timer_create(CLOCK_MONOTONIC, &ignored, &timer) == 0);
    CHECK(timer_settime(timer, 0, &(struct itimerspec){often, often}, NULL) == 0);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){seldom, seldom}, NULL) == 0);
    for (int i = 0; i < 300; i++)
        CHECK(wait_for_signal() == -EINTR);
    mask_signal(SIG_BLOCK, SIGALRM);
    CHECK(timer_delete(timer) == 0 && missed == 0);
    printf("%d\n", getpid());
}
