// Turns a signal whose frame does not fit into SIGSEGV, which is fatal only if that fails too.
// The frame of one that fits is part of the output.
#include <setjmp.h>
#include <ucontext.h>

#include "support.h"

static sigjmp_buf recovery;

static void never(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
    abort();
}

static void recover(int number, siginfo_t *info, void *context) {
    const ucontext_t *frame = context;
    CHECK(number == SIGSEGV && info->si_code == SI_KERNEL);
    CHECK(write(STDOUT_FILENO, &frame->uc_mcontext, sizeof frame->uc_mcontext) > 0);
    CHECK(write(STDOUT_FILENO, frame->uc_mcontext.fpregs, sizeof *frame->uc_mcontext.fpregs) > 0);
    siglongjmp(recovery, 1);
}

static void fail_twice(void) {
    handle(SIGSEGV, never, SA_ONSTACK);
    raise(SIGUSR1);
}

int main(void) {
    stack_t stack = {.ss_sp = map(16 * PAGE, PROT_READ, MAP_PRIVATE, -1), .ss_size = 16 * PAGE};
    CHECK(sigaltstack(&stack, NULL) == 0);
    handle(SIGUSR1, never, SA_ONSTACK);
    handle(SIGSEGV, recover, 0);
    static volatile int recoveries;
    recoveries += sigsetjmp(recovery, 1);
    if (recoveries < 2)
        raise(SIGUSR1);
    CHECK(recoveries == 2);
    CHECK(WTERMSIG(wait_status(start_child(fail_twice))) == SIGSEGV);
}
