// Receives a blocked SIGCHLD only inside calls that swap the signal mask while they wait.
// flags: -static
// counters: soft none pmu step>soft
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static volatile sig_atomic_t reported;

static void on_child(int number, siginfo_t *info, void *context) {
    reported = info->si_pid;
}

static int wait_with_mask(int method, const sigset_t *mask) {
    struct timespec limit = {.tv_sec = 20};
    struct epoll_event event;
    switch (method) {
    case 0:
        return ppoll(NULL, 0, &limit, mask);
    case 1:
        return pselect(0, NULL, NULL, NULL, &limit, mask);
    case 2:
        return epoll_pwait(epoll_create1(0), &event, 1, 20000, mask);
    default:
        return sigsuspend(mask);
    }
}

int main(void) {
    sigset_t blocked, none, current;
    sigemptyset(&none);
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGCHLD);
    struct sigaction action = {.sa_sigaction = on_child, .sa_flags = SA_SIGINFO | SA_RESTART};
    CHECK(sigaction(SIGCHLD, &action, NULL) == 0 && sigprocmask(SIG_BLOCK, &blocked, NULL) == 0);

    for (int round = 0; round < 8; round++) {
        int already_pending = round % 2, status;
        reported = 0;
        pid_t child = fork();
        if (child == 0) {
            usleep(already_pending ? 0 : 4000);
            _exit(round);
        }
        if (already_pending) {
            siginfo_t info;
            CHECK(waitid(P_PID, child, &info, WEXITED | WNOWAIT) == 0);
            CHECK(sigpending(&current) == 0 && sigismember(&current, SIGCHLD));
        }
        CHECK(reported == 0);
        CHECK(wait_with_mask(round / 2, &none) == -1 && errno == EINTR && reported == child);
        CHECK(sigprocmask(SIG_BLOCK, NULL, &current) == 0 && sigismember(&current, SIGCHLD));
        CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == round);
        printf("method %d, pending %d: child %d\n", round / 2, already_pending, reported);
    }
    return 0;
}
