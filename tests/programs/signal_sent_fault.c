// Tells the signal of a fault from the same signal sent by itself, by a child, or while blocked.
// counters: soft pmu
#include <setjmp.h>

#include "support.h"

static sigjmp_buf recovery;
static volatile int code, arrivals;

static void note(int number, siginfo_t *info, void *context) {
    (void)number, (void)context;
    code = info->si_code;
    arrivals++;
    if (code > 0)
        siglongjmp(recovery, 1);
}

static void send_to_parent(void) {
    CHECK(kill(getppid(), SIGSEGV) == 0);
}

static void fault_while_blocked(void) {
    mask_signal(SIG_BLOCK, SIGSEGV);
    *(volatile char *)map(PAGE, PROT_NONE, MAP_PRIVATE, -1) = 1;
}

int main(void) {
    static const int numbers[] = {SIGSEGV, SIGBUS,    SIGILL, SIGFPE, SIGTRAP,
                                  SIGSYS,  SIGSTKFLT, SIGPWR, SIGIO};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        handle(numbers[i], note, SA_RESTART);
        mask_signal(SIG_BLOCK, numbers[i]);
        CHECK(kill(getpid(), numbers[i]) == 0);
        run_new_code();
        CHECK(arrivals == (int)i);
        mask_signal(SIG_UNBLOCK, numbers[i]);
        CHECK(arrivals == (int)i + 1 && code == SI_USER);
    }
    if (!sigsetjmp(recovery, 1))
        *(volatile char *)map(PAGE, PROT_READ, MAP_PRIVATE, -1) = 1;
    CHECK(code == SEGV_ACCERR);
    pid_t child = start_child(send_to_parent);
    unsigned long spins = 0;
    while (code != SI_USER)
        spins++;
    CHECK(wait_status(child) == 0);
    CHECK(WTERMSIG(wait_status(start_child(fault_while_blocked))) == SIGSEGV);
    printf("%lu\n", spins);
}
