// Attaches to sleeping processes, takes them through job control, and leaves them in every way.
#include <linux/capability.h>
#include <sys/prctl.h>

#include "tracing.h"

static int gate[2];
static pid_t sleeper;

static void start_sleeper(void) {
    char byte;
    CHECK(pipe(gate) == 0);
    sleeper = fork();
    if (sleeper == 0) {
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
        _exit(read(gate[0], &byte, 1) == 1 ? 7 : 1);
    }
    await_state(sleeper, 'S');
}

static void wake_sleeper(void) {
    CHECK(write(gate[1], "", 1) == 1);
    CHECK(wait_status(sleeper) == W_EXITCODE(7, 0));
}

static void attach(void) {
    start_sleeper();
    CHECK_FAILS(ptrace(PTRACE_CONT, sleeper, 0, 0), ESRCH);
    CHECK_FAILS(ptrace(PTRACE_ATTACH, getpid(), 0, 0), EPERM);
    CHECK_FAILS(ptrace(PTRACE_ATTACH, INT32_MAX, 0, 0), ESRCH);
    REQUEST(PTRACE_ATTACH, sleeper, 0, 0);
    CHECK_FAILS(ptrace(PTRACE_ATTACH, sleeper, 0, 0), EPERM);
    EXPECT_STOP(sleeper, SIGSTOP);
    CHECK(tracer_of(sleeper) == getpid());
    struct user_regs_struct registers = registers_of(sleeper);
    CHECK(registers.orig_rax == SYS_read && (long)registers.rax == -512);
    CHECK_FAILS(ptrace(PTRACE_INTERRUPT, sleeper, 0, 0), EIO);
    CHECK_FAILS(ptrace(PTRACE_CONT, sleeper, 0, 1000), EIO);
    CHECK_FAILS(ptrace(PTRACE_PEEKDATA, sleeper, 0, 0), EIO);
    CHECK_FAILS(ptrace(PTRACE_SETOPTIONS, sleeper, 0, 1 << 30), EINVAL);
    CHECK_FAILS(ptrace(PTRACE_GETREGS, sleeper, 0, 0), EFAULT);

    // It runs elsewhere, and then goes back into its call.
    SET_REGISTER(sleeper, regs.orig_rax, -1);
    SET_REGISTER(sleeper, regs.rip, 16);
    GO(PTRACE_CONT, sleeper, 0, SIGSEGV);
    REQUEST(PTRACE_SETREGS, sleeper, 0, &registers);

    GO(PTRACE_CONT, sleeper, SIGSTOP, SIGSTOP);
    CHECK_FAILS(ptrace(PTRACE_GETSIGINFO, sleeper, 0, &(siginfo_t){0}), EINVAL);
    CHECK(waitpid(sleeper, NULL, WUNTRACED | WNOHANG) == 0);
    REQUEST(PTRACE_CONT, sleeper, 0, 0);
    CHECK_FAILS(ptrace(PTRACE_GETREGS, sleeper, 0, &registers), ESRCH);
    wake_sleeper();
}

static void seize(void) {
    enum { GROUP_STOP = PTRACE_EVENT_STOP << 8 | SIGSTOP };
    start_sleeper();
    CHECK_FAILS(ptrace(PTRACE_SEIZE, sleeper, 1, 0), EIO);
    REQUEST(PTRACE_SEIZE, sleeper, 0, 0);
    GO(PTRACE_INTERRUPT, sleeper, 0, EVENT(STOP));
    kill(sleeper, SIGCONT);
    GO(PTRACE_CONT, sleeper, 0, EVENT(STOP));
    GO(PTRACE_CONT, sleeper, 0, SIGCONT);
    REQUEST(PTRACE_CONT, sleeper, 0, 0);
    kill(sleeper, SIGSTOP);
    EXPECT_STOP(sleeper, SIGSTOP);
    CHECK_FAILS(ptrace(PTRACE_LISTEN, sleeper, 0, 0), EIO);
    GO(PTRACE_CONT, sleeper, SIGSTOP, GROUP_STOP);
    REQUEST(PTRACE_LISTEN, sleeper, 0, 0);
    CHECK_FAILS(ptrace(PTRACE_CONT, sleeper, 0, 0), ESRCH);
    GO(PTRACE_INTERRUPT, sleeper, 0, GROUP_STOP);
    REQUEST(PTRACE_LISTEN, sleeper, 0, 0);
    kill(sleeper, SIGCONT);
    EXPECT_STOP(sleeper, EVENT(STOP));
    GO(PTRACE_CONT, sleeper, 0, SIGCONT);
    REQUEST(PTRACE_DETACH, sleeper, 0, SIGSTOP);
    int status;
    CHECK(waitpid(sleeper, &status, WUNTRACED) == sleeper && status == W_STOPCODE(SIGSTOP));
    CHECK(tracer_of(sleeper) == 0);
    await_state(sleeper, 'T');

    REQUEST(PTRACE_SEIZE, sleeper, 0, 0);
    EXPECT_STOP(sleeper, GROUP_STOP);
    REQUEST(PTRACE_DETACH, sleeper, 0, 0);
    kill(sleeper, SIGCONT);
    wake_sleeper();
}

static void abandon(void) {
    REQUEST(PTRACE_ATTACH, sleeper, 0, 0);
    EXPECT_STOP(sleeper, SIGSTOP);
}

static void take_along(void) {
    REQUEST(PTRACE_SEIZE, sleeper, 0, PTRACE_O_EXITKILL);
}

static void see_end(void) {
    REQUEST(PTRACE_SEIZE, sleeper, 0, 0);
    wake_sleeper();
    CHECK_FAILS(wait(NULL), ECHILD);
}

static void lack_rights(void) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    CHECK(syscall(SYS_capset, &header, (struct __user_cap_data_struct[2]){0}) == 0);
    CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
    start_sleeper();
    CHECK_FAILS(ptrace(PTRACE_ATTACH, sleeper, 0, 0), EPERM);
    wake_sleeper();
}

int main(void) {
    attach();
    seize();
    start_sleeper();
    run_in_child(abandon);
    wake_sleeper();
    start_sleeper();
    run_in_child(take_along);
    CHECK(wait_status(sleeper) == SIGKILL);
    start_sleeper();
    run_in_child(see_end);
    CHECK(wait_status(sleeper) == W_EXITCODE(7, 0));
    run_in_child(lack_rights);
    printf("%d\n", sleeper);
}
