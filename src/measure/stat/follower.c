#include "measure/stat/follower.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/kernel_file.h"

static pid_t event_message(pid_t tid) {
    unsigned long message = 0;
    ptrace(PTRACE_GETEVENTMSG, tid, NULL, &message);
    return (pid_t)message;
}

/* NULL for a thread outside the first process, if only that one is counted. */
static struct ledger_thread *add_newcomer(struct follower *follower, pid_t tid, pid_t parent) {
    pid_t pid = (pid_t)kernel_status_number(tid, "Tgid");
    if (!follower->inherit && pid != follower->root)
        return NULL;
    if (!parent)
        parent = pid == tid ? (pid_t)kernel_status_number(tid, "PPid") : pid;
    return ledger_add(follower->ledger, tid, parent);
}

/* The child's stop can come first. It may even have run, ended and left our hands by now. */
static void note_fork(struct follower *follower, const struct ledger_thread *parent) {
    pid_t child = event_message(parent->tid);
    if (!ledger_find(follower->ledger, child) &&
        kernel_status_number(child, "TracerPid") == gettid())
        add_newcomer(follower, child, parent->pid);
}

static int give_group(struct follower *follower, struct ledger_thread *thread) {
    if (thread->coverage != COVERAGE_PENDING)
        return 0;
    int status = ledger_attach(follower->ledger, thread);
    if (status == 0 || follower->attaching)
        return status;
    ledger_miss(follower->ledger, thread);
    return 0;
}

static void settle(struct follower *follower, pid_t tid) {
    follower->needs_scan |= map_get(&follower->unsettled, tid) != 0;
    map_remove(&follower->unsettled, tid);
}

static int serve_stop(struct follower *follower, pid_t tid, int event, int signal) {
    struct ledger *ledger = follower->ledger;
    if (event == PTRACE_EVENT_EXEC) {
        /* If the thread's id has changed, ptrace refuses it until this stop is collected. */
        waitid(P_PID, tid, &(siginfo_t){0}, WSTOPPED | WNOHANG | __WALL);
        struct ledger_thread *former = ledger_find(ledger, event_message(tid));
        if (former)
            TRY(ledger_exec(ledger, former, tid));
    }
    struct ledger_thread *thread = ledger_find(ledger, tid);
    if (!thread && !(thread = add_newcomer(follower, tid, 0))) {
        ptrace(PTRACE_DETACH, tid, NULL, event ? 0L : (long)signal);
        return 0;
    }
    TRY(give_group(follower, thread));
    if (event == PTRACE_EVENT_FORK || event == PTRACE_EVENT_VFORK || event == PTRACE_EVENT_CLONE)
        note_fork(follower, thread);
    if (event == PTRACE_EVENT_EXIT)
        TRY(ledger_read(thread));
    bool in_group_stop = event == PTRACE_EVENT_STOP && signal != SIGTRAP;
    /* This fails only for a thread that was killed meanwhile, whose death comes next. */
    ptrace(in_group_stop ? PTRACE_LISTEN : PTRACE_CONT, tid, NULL, event ? 0L : (long)signal);
    return 0;
}

static int serve_death(struct follower *follower, pid_t tid) {
    struct ledger_thread *thread = ledger_find(follower->ledger, tid);
    if (thread)
        TRY(ledger_end(follower->ledger, thread)); /* While /proc still has its name. */
    int wait_status = 0;
    waitpid(tid, &wait_status, __WALL);
    if (tid == follower->root && !follower->root_ended) {
        follower->root_ended = true;
        follower->root_wait_status = wait_status;
    }
    return 0;
}

int follower_serve(struct follower *follower) {
    siginfo_t info = {0};
    if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL | __WNOTHREAD) != 0)
        return errno == ECHILD ? FOLLOWER_TREE_ENDED : error_from_errno("cannot wait");
    if (!info.si_pid)
        return FOLLOWER_IDLE;
    settle(follower, info.si_pid);
    if (follower->needs_scan && !follower->attaching)
        return FOLLOWER_SERVED; /* It stays in its stop, with its children, for the scan. */
    if (info.si_code == CLD_TRAPPED)
        TRY(serve_stop(follower, info.si_pid, info.si_status >> 8, info.si_status & 0xff));
    else
        TRY(serve_death(follower, info.si_pid));
    return FOLLOWER_SERVED;
}
