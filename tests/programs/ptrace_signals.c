// Passes on, changes and suppresses a child's signals, and hears of its stops in every way.
#include <sys/signalfd.h>

#include "tracing.h"

static siginfo_t last;

static void note(int number, siginfo_t *info, void *context) {
    (void)number, (void)context;
    last = *info;
}

static void take_signals(void) {
    handle(SIGUSR1, note, 0);
    handle(SIGUSR2, note, 0);
    raise(SIGUSR1);
    CHECK(last.si_signo == 0);
    raise(SIGUSR1);
    CHECK(last.si_signo == SIGUSR2 && last.si_code == SI_USER && last.si_pid == getppid());
    raise(SIGUSR1);
    CHECK(last.si_signo == SIGUSR1 && last.si_errno == 42);
    raise(SIGWINCH);
    raise(SIGHUP);
    raise(SIGWINCH);
    *(volatile int *)8 = 1;
}

static void change_signals(void) {
    pid_t child = start_tracee(take_signals, 0);
    GO(PTRACE_CONT, child, 0, SIGUSR1);
    GO(PTRACE_CONT, child, 0, SIGUSR1);
    GO(PTRACE_CONT, child, SIGUSR2, SIGUSR1);
    siginfo_t info = siginfo_of(child);
    CHECK(info.si_code == SI_TKILL && info.si_pid == child);
    info.si_errno = 42;
    REQUEST(PTRACE_SETSIGINFO, child, 0, &info);
    GO(PTRACE_CONT, child, SIGUSR1, SIGWINCH);
    uint64_t mask = 1 << (SIGHUP - 1);
    REQUEST(PTRACE_SETSIGMASK, child, sizeof mask, &mask);
    GO(PTRACE_CONT, child, SIGWINCH, SIGWINCH);
    REQUEST(PTRACE_GETSIGMASK, child, sizeof mask, &mask);
    CHECK(ptrace(PTRACE_PEEKSIGINFO, child, &(struct __ptrace_peeksiginfo_args){.nr = 1}, &info) ==
          1);
    CHECK(mask == 1 << (SIGHUP - 1) && info.si_signo == SIGHUP);
    GO(PTRACE_CONT, child, 0, SIGSEGV);
    GO(PTRACE_CONT, child, 0, SIGSEGV);
    CHECK(siginfo_of(child).si_addr == (void *)8);
    FINISH(child, SIGTERM, SIGTERM);
}

static void stop_often(void) {
    for (;;)
        raise(SIGUSR1);
}

static bool tells_of_stop(const siginfo_t *info, pid_t child) {
    return info->si_signo == SIGCHLD && info->si_code == CLD_TRAPPED && info->si_pid == child &&
           info->si_status == SIGUSR1 && info->si_uid == getuid();
}

static void hear_of_stops(void) {
    pid_t child = start_tracee(stop_often, 0);
    sigset_t set = mask_signal(SIG_BLOCK, SIGCHLD), none = {0};
    siginfo_t info;
    REQUEST(PTRACE_CONT, child, 0, 0);
    CHECK(sigwaitinfo(&set, &info) == SIGCHLD && tells_of_stop(&info, child));
    CHECK(waitid(P_PID, child, &info, WEXITED | WNOWAIT) == 0 && tells_of_stop(&info, child));
    CHECK(waitid(P_PGID, getpgrp(), &info, WSTOPPED) == 0 && tells_of_stop(&info, child));
    CHECK(waitpid(child, NULL, WNOHANG) == 0);

    struct signalfd_siginfo read_info;
    int fd = signalfd(-1, &set, 0);
    GO(PTRACE_CONT, child, 0, SIGUSR1);
    CHECK(read(fd, &read_info, sizeof read_info) == sizeof read_info);
    CHECK(read_info.ssi_code == CLD_TRAPPED && (pid_t)read_info.ssi_pid == child &&
          read_info.ssi_status == SIGUSR1);

    handle(SIGCHLD, note, 0);
    REQUEST(PTRACE_CONT, child, 0, 0);
    CHECK_FAILS(sigsuspend(&none), EINTR);
    CHECK(tells_of_stop(&last, child));
    mask_signal(SIG_UNBLOCK, SIGCHLD);
    GO(PTRACE_CONT, child, 0, SIGUSR1); // The wait does not fail for the handler.
    registers_of(child);                // By now the signal has been sent.

    mask_signal(SIG_BLOCK, SIGCHLD);
    handle(SIGCHLD, note, SA_NOCLDSTOP);
    sigtimedwait(&set, NULL, &(struct timespec){0});
    GO(PTRACE_CONT, child, 0, SIGUSR1);
    CHECK(sigpending(&set) == 0 && !sigismember(&set, SIGCHLD));
    REQUEST(PTRACE_KILL, child, 0, 0);
    CHECK(wait_status(child) == SIGKILL);
    printf("%d\n", child);
}

int main(void) {
    change_signals();
    hear_of_stops();
}
