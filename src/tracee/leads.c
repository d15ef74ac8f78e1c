#include "tracee/leads.h"

#include <errno.h>

#include "base/common_lock.h"

static sigset_t child_signal(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    return set;
}

void leads_start(struct leads *leads) {
    if (leads->are_on)
        return;
    leads->are_on = true;
    sigset_t set = child_signal();
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &leads->owners);
}

static bool receive(struct leads *leads, pid_t reported, long ns) {
    sigset_t set = child_signal();
    siginfo_t info;
    bool is_aside = ns > 0 && common_lock_step_aside();
    int received = sigtimedwait(&set, &info, &(struct timespec){0, ns});
    common_lock_return(&is_aside);
    if (received < 0)
        return errno != EINTR;
    if (info.si_code > 0 && info.si_pid != reported)
        vec_push(&leads->tids, info.si_pid);
    else if (info.si_code <= 0 && (leads->owners.sa_flags & SA_SIGINFO))
        leads->owners.sa_sigaction(SIGCHLD, &info, NULL);
    return true;
}

void leads_collect(struct leads *leads, pid_t reported) {
    if (leads->are_on)
        receive(leads, reported, 0);
}

bool leads_await(struct leads *leads, long ns) {
    return receive(leads, 0, ns);
}

pid_t leads_take(struct leads *leads) {
    if (leads->tids.count == 0)
        leads_collect(leads, 0);
    return leads->tids.count > 0 ? leads->tids.items[--leads->tids.count] : 0;
}
