#include "record/signals/job.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "record/events/draft.h"
#include "tracee/procfs.h"
#include "tracee/shield.h"

enum {
    /* For the other processes to act on the signal, as a pager does that restores the terminal. */
    GRACE_NS = 500000000,
    WATCH_PERIOD_US = 25000,
};

/* These belong to the handler, and so to the whole process. */
static volatile sig_atomic_t asked_by; /* The signal that was to stop the whole job, or 0. */
static volatile sig_atomic_t watcher, stop_was_refused;

bool job_note_signal(int signal, pid_t sender) {
    stop_was_refused &= signal != SIGCONT;
    if (signal == SIGCONT && watcher && sender == watcher)
        return false;
    if (signal == SIGCONT || (signal_bit(signal) & STOP_SIGNALS))
        asked_by = signal == SIGCONT ? 0 : signal;
    return true;
}

static bool is_alive(const struct thread *thread) {
    return thread->state < THREAD_DYING || thread->state == THREAD_UNRECORDED;
}

static bool is_stopped(const struct thread *thread) {
    return thread->task->stop == TASK_RUNNING &&
           (thread->state == THREAD_STOPPED ||
            (thread->state == THREAD_UNRECORDED && thread->task->group_stopped));
}

/* A traced thread keeps even an ignored signal pending until we let it go on. */
static bool needs_us(const struct thread *thread, bool serves_others) {
    if (!is_alive(thread))
        return false;
    AUTO_FREE char *status = thread_read_status(thread);
    uint64_t pending = procfs_field(status, "ShdPnd:", 16) | procfs_field(status, "SigPnd:", 16);
    if (pending & signal_bit(SIGKILL))
        return true;
    if (is_stopped(thread))
        return pending & signal_bit(SIGCONT);
    char state = procfs_state(thread->task->tid);
    return serves_others && (state == 't' || state == 'Z');
}

static bool anyone_needs_us(const struct recorder *recorder, bool serves_others) {
    vec_each (thread, &recorder->threads)
        if (needs_us(*thread, serves_others))
            return true;
    return false;
}

/* It goes on signalling, since reprise may not have stopped yet. */
static _Noreturn void watch(const struct recorder *recorder, pid_t parent, bool serves_others) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "reprise-watcher");
    setsid();
    close_range(0, ~0U, 0);
    for (; getppid() == parent; usleep(WATCH_PERIOD_US))
        if (anyone_needs_us(recorder, serves_others))
            kill(parent, SIGCONT);
    _exit(0);
}

static void stop(struct recorder *recorder, int signal) {
    draft_flush(recorder); /* A stopped job is often killed, not continued. */
    sigset_t all, mask, open;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    pid_t parent = getpid(), child = fork();
    if (child == 0)
        watch(recorder, parent, !asked_by);
    watcher = child;
    struct sigaction ours = {0};
    sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, &ours);
    stop_was_refused = true; /* As it is in an orphaned group, unless SIGCONT says otherwise. */
    raise(signal);
    open = mask;
    sigdelset(&open, signal);
    pthread_sigmask(SIG_SETMASK, &open, NULL);
    sigaction(signal, &ours, NULL);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    if (child > 0 && kill(child, SIGKILL) == 0)
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    watcher = 0;
}

/* The signal that has stopped all of the first process, or 0. Once that has gone, whoever waits for
 * reprise has nothing else to stop. */
static int find_stop_signal(const struct recorder *recorder) {
    int signal = asked_by;
    vec_each (thread, &recorder->threads) {
        if ((*thread)->process != recorder->first || !is_alive(*thread))
            continue;
        if (!is_stopped(*thread))
            return 0;
        signal = WSTOPSIG((*thread)->task->status);
    }
    return signal;
}

static bool all_are_stopped(const struct recorder *recorder) {
    vec_each (thread, &recorder->threads)
        if (!is_stopped(*thread) && (*thread)->state != THREAD_LEFT_EARLY)
            return false;
    return true;
}

void job_follow_stop(struct recorder *recorder, bool is_idle) {
    int signal = find_stop_signal(recorder);
    if (!signal) {
        if (recorder->relay.stop_due_ns)
            asked_by = stop_was_refused = 0;
        recorder->relay.stop_due_ns = 0;
        return;
    }
    uint64_t now_ns = clock_now_ns();
    if (!recorder->relay.stop_due_ns)
        recorder->relay.stop_due_ns = now_ns + GRACE_NS;
    /* A program that has stopped by itself must still meet its timeout, and its others go on. */
    if (stop_was_refused || (!asked_by && (!is_idle || recorder->options->timeout_ns)) ||
        (now_ns < recorder->relay.stop_due_ns && !all_are_stopped(recorder)) ||
        anyone_needs_us(recorder, false))
        return;
    stop(recorder, signal);
    recorder->relay.stop_due_ns = clock_now_ns() + GRACE_NS;
}
