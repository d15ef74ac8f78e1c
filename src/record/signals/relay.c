#include "record/signals/relay.h"

#include <dirent.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "record/signals/job.h"
#include "tracee/procfs.h"
#include "tracee/shield.h"

/* Long enough for the program's own copy of a signal to turn up. */
enum { GRACE_PERIODS = 4 };

/* These belong to the handler, and so to the whole process. It may run beside a lane. */
static _Atomic int senders[NSIG], waited[NSIG], interrupted, interrupts;

/* As in the kernel, a stop and a continuation cancel each other. */
static bool cancels(int signal, int other) {
    return (signal == SIGCONT && (signal_bit(other) & STOP_SIGNALS)) ||
           (other == SIGCONT && (signal_bit(signal) & STOP_SIGNALS));
}

/* Our children and our own writes raise these. */
static bool is_about_us(const siginfo_t *info) {
    return (info->si_signo == SIGCHLD && info->si_code > 0) ||
           ((info->si_signo == SIGPIPE || info->si_signo == SIGXFSZ) && info->si_pid == getpid());
}

static void note_signal(int signal, siginfo_t *info, void *context) {
    (void)context;
    if ((signal == SIGALRM && tracer_take_alarm(info)) || is_about_us(info))
        return;
    if (signal_is_fault(info) || (signal == SIGABRT && info->si_pid == getpid())) {
        sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
        raise(signal); /* A crash of our own. */
        return;
    }
    if (signal == SIGINT || signal == SIGQUIT || signal == SIGTERM || signal == SIGHUP)
        interrupted = true;
    interrupts += signal == SIGINT;
    if (!job_note_signal(signal, info->si_pid))
        return;
    for (int other = SIGCONT; other <= SIGTTOU; other++)
        if (cancels(signal, other))
            waited[other] = 0;
    /* The terminal signals the whole foreground group, except for a hangup. */
    if (info->si_code == SI_KERNEL && signal != SIGHUP)
        return;
    senders[signal] = info->si_pid;
    waited[signal] = 1;
}

/* With a handler for SIGTTOU, our own messages could never reach a terminal under `stty tostop`.
 * So that one is blocked, and polled for. */
static sigset_t polled_signals(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGTTOU);
    return set;
}

static void take_polled_signal(void) {
    siginfo_t info;
    sigset_t polled = polled_signals();
    if (sigtimedwait(&polled, &info, &(struct timespec){0}) > 0)
        note_signal(info.si_signo, &info, NULL);
}

void relay_start(void) {
    for (int number = 1; number < NSIG; number++) {
        /* The tracer's timer must cut waits short, and its stops need no SIGCHLD. */
        int flags = SA_SIGINFO | SA_NOCLDSTOP | (number == SIGALRM ? 0 : SA_RESTART);
        sigaction(number, &(struct sigaction){.sa_sigaction = note_signal, .sa_flags = flags},
                  NULL);
    }
    sigset_t polled = polled_signals(), needed;
    sigemptyset(&needed);
    sigaddset(&needed, SIGCONT);
    pthread_sigmask(SIG_BLOCK, &polled, NULL);
    pthread_sigmask(SIG_UNBLOCK, &needed, NULL);
}

bool relay_was_interrupted(void) {
    return interrupted;
}

unsigned relay_count_interrupts(void) {
    return interrupts;
}

/* Our copy of a stop or a continuation is struck off at once. The next may follow within the same
 * period, since periods do not pass while reprise is stopped. */
void relay_note_received(struct recorder *recorder, int signal) {
    if (signal == SIGCONT || (signal_bit(signal) & STOP_SIGNALS)) {
        take_polled_signal();
        waited[signal] = 0;
    } else {
        recorder->relay.received_at[signal] = tracer_periods() + 1;
    }
}

static bool program_has_it(struct recorder *recorder, int signal, unsigned since) {
    AUTO_FREE char *status =
        recorder->first ? procfs_read(recorder->first->id, "status", NULL) : NULL;
    return recorder->relay.received_at[signal] > since || thread_find(recorder, senders[signal]) ||
           (procfs_field(status, "ShdPnd:", 16) & signal_bit(signal));
}

/* Once the first process is gone, those that it left behind are the program. */
static void send_to_program(struct recorder *recorder, int signal) {
    if (recorder->first)
        recorder->relay.sent_to_first |= signal_bit(signal);
    vec_each (thread, &recorder->threads) {
        const struct process *process = (*thread)->process;
        if ((*thread)->id == process->id && (!recorder->first || process == recorder->first))
            kill(process->id, signal);
    }
}

/* Whoever asked for the end would have had it natively when the first process ended, but a
 * recording waits for the rest, and would be cut off by the SIGKILL that follows. A SIGHUP that the
 * process outlived may only have meant "reload". */
static void end_those_left_behind(struct recorder *recorder) {
    if (!recorder->relay.sent_to_first || recorder->first)
        return;
    int status = recorder->outcome->wait_status;
    uint64_t sent = recorder->relay.sent_to_first;
    recorder->relay.sent_to_first = 0;
    if (sent & signal_bit(SIGTERM))
        send_to_program(recorder, SIGTERM);
    else if (sent & signal_bit(SIGHUP) && WIFSIGNALED(status) && WTERMSIG(status) == SIGHUP)
        send_to_program(recorder, SIGHUP);
}

static void follow_stop(struct recorder *recorder, bool is_idle) {
    if (!waited[SIGCONT])
        job_follow_stop(recorder, is_idle);
    /* Look now: if the program's copy is blocked, its next stop discards that unseen. */
    if (waited[SIGCONT] && program_has_it(recorder, SIGCONT, 0))
        waited[SIGCONT] = 0;
}

void relay_forward(struct recorder *recorder) {
    unsigned *noticed_at = recorder->relay.noticed_at;
    if (recorder->options->attach_to || recorder->is_leaving)
        return;
    take_polled_signal();
    end_those_left_behind(recorder);
    for (int signal = 1; signal < NSIG; signal++) {
        if (waited[signal] == 1)
            noticed_at[signal] = tracer_periods();
        if (!waited[signal] || ++waited[signal] <= GRACE_PERIODS)
            continue;
        waited[signal] = 0;
        unsigned since =
            noticed_at[signal] > GRACE_PERIODS ? noticed_at[signal] - GRACE_PERIODS : 0;
        if (!program_has_it(recorder, signal, since))
            send_to_program(recorder, signal);
    }
    follow_stop(recorder, false);
}

void relay_follow_stop(struct recorder *recorder) {
    if (!recorder->options->attach_to)
        follow_stop(recorder, true);
}

bool relay_send_to_group(int signal) {
    DIR *folder = opendir("/proc");
    if (!folder)
        return false;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        pid_t process = (pid_t)strtol(entry->d_name, NULL, 10);
        if (process > 0 && process != getpid() && getpgid(process) == getpgrp())
            kill(process, signal);
    }
    closedir(folder);
    return true;
}
