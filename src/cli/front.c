#include "cli/front.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "cli/ending.h"

static _Noreturn void stand_in_front(pid_t child, const sigset_t *awaited) {
    int status;
    while (waitpid(child, &status, WNOHANG) != child) {
        int signal = sigwaitinfo(awaited, NULL);
        if (signal > 0 && signal != SIGCHLD)
            kill(child, SIGTERM);
    }
    _exit(end_like_program(status));
}

int front_fork(void) {
    sigset_t awaited, mask;
    struct sigaction hangup;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, SIGINT);
    sigaddset(&awaited, SIGQUIT);
    sigaddset(&awaited, SIGTERM);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&awaited, SIGHUP);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &awaited, &mask);
    pid_t front = getpid(), child = fork();
    if (child < 0)
        return error_from_errno("cannot fork");
    if (child > 0)
        stand_in_front(child, &awaited);
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != front)
        _exit(EXIT_REPRISE_FAILED);
    sigdelset(&mask, SIGTERM);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    return 0;
}
