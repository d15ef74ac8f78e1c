#include "measure/stat/watch.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/failpoint.h"
#include "base/kernel_file.h"
#include "base/log.h"
#include "counter/pmu.h"
#include "measure/stat/attach.h"
#include "tracee/gate.h"

/* What reprise changes in itself while it watches, and the program must not inherit. */
struct inheritance {
    sigset_t mask;
    struct sigaction on_child;
};

struct watch {
    struct follower follower;
    char *const *argv; /* NULL when attaching. */
    struct run_outcome *outcome;
    struct inheritance inherited;
    sigset_t awaited;
    pid_t tracer;
    int status;
    struct error *error; /* What the tracing thread left. */
};

static void take_over(struct watch *watch) {
    struct inheritance *inherited = &watch->inherited;
    const int awaited[] = {SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGHUP};
    sigemptyset(&watch->awaited);
    for (size_t i = 0; i < ARRAY_LENGTH(awaited); i++)
        sigaddset(&watch->awaited, awaited[i]);
    struct sigaction on_hangup;
    sigaction(SIGHUP, NULL, &on_hangup);
    if (on_hangup.sa_handler == SIG_IGN)
        sigdelset(&watch->awaited, SIGHUP);
    sigset_t blocked = watch->awaited;
    sigaddset(&blocked, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &blocked, &inherited->mask);
    /* The kernel reports no stops to a tracer that ignores SIGCHLD. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &inherited->on_child);
}

static int hand_back(void *context) {
    const struct inheritance *inherited = context;
    sigaction(SIGCHLD, &inherited->on_child, NULL);
    pthread_sigmask(SIG_SETMASK, &inherited->mask, NULL);
    return 0;
}

int watch_try_group(const struct event_list *events) {
    const struct counter_event *hardware = event_list_hardware_event(events);
    if (!hardware)
        return 0;
    struct pmu pmu;
    TRY(error_prepend(pmu_for_cpu(sched_getcpu(), &pmu), "cannot count %s", hardware->name));
    struct counter *group;
    uint64_t counts[COUNTER_GROUP_LIMIT];
    int status = counter_open_group(events->group, events->group_size, gettid(), &group);
    if (status == 0)
        status = counter_read(group, counts);
    counter_close(group);
    return error_prepend(status, "in a trial before the start");
}

static int start_program(struct watch *watch) {
    struct follower *follower = &watch->follower;
    const struct gate_step step = {"restore signals and limits", hand_back};
    const struct gate_plan plan = {.path = watch->argv[0],
                                   .argv = watch->argv,
                                   .steps = &step,
                                   .step_count = 1,
                                   .context = &watch->inherited};
    struct gate gate;
    int status = gate_open(&gate, &plan);
    if (status == 0)
        status = gate_release(&gate);
    watch->outcome->failure_status = gate.exit_status;
    TRY(status);
    /* Opened in the exec stop, the group counts none of reprise's own code. */
    status = ledger_attach(follower->ledger, ledger_add(follower->ledger, gate.pid, 0));
    if (status < 0) {
        gate_abandon(&gate);
        return status;
    }
    follower->root = gate.pid;
    /* Without PTRACE_O_EXITKILL from here on, so that the end of this thread is a detach. */
    ptrace(PTRACE_SETOPTIONS, gate.pid, NULL, (long)FOLLOWER_PTRACE_OPTIONS);
    ptrace(PTRACE_CONT, gate.pid, NULL, NULL);
    return 0;
}

static int attach_to_root(struct watch *watch) {
    struct follower *follower = &watch->follower;
    long pid = kernel_status_number(follower->root, "Tgid");
    if (pid > 0 && pid != follower->root)
        return error_hint(error_set(EINVAL, "%d is a thread of process %ld", follower->root, pid),
                          "give that pid");
    TRY(attach_tree(follower));
    size_t threads = follower->ledger->live.count;
    log_message("counting %zu thread%s; Ctrl-C detaches and prints", threads,
                threads == 1 ? "" : "s");
    failpoint("attached");
    return 0;
}

/* Returns whether the watch is over. */
static bool take_interrupt(struct watch *watch, const siginfo_t *info) {
    if (info->si_signo == SIGCHLD)
        return false;
    watch->outcome->interrupted = true;
    if (!watch->argv || watch->follower.root_ended)
        return true;
    if (info->si_code != SI_KERNEL) /* The terminal has signalled the program itself. */
        kill(watch->follower.root, info->si_signo);
    return false;
}

/* Reads every group each second, so that a loss is found while its cause is still there. */
static int follow(struct watch *watch) {
    struct follower *follower = &watch->follower;
    uint64_t next_check_ns = clock_now_ns() + NS_PER_SECOND;
    for (;;) {
        int progress = follower_serve(follower);
        if (progress < 0 || progress == FOLLOWER_TREE_ENDED)
            return progress < 0 ? progress : 0;
        if (follower->needs_scan)
            TRY(attach_tree(follower));
        siginfo_t info;
        const struct timespec timeout = {.tv_sec = progress == FOLLOWER_IDLE};
        if (sigtimedwait(&watch->awaited, &info, &timeout) > 0 && take_interrupt(watch, &info))
            return 0;
        if (clock_now_ns() >= next_check_ns) {
            TRY(ledger_read_all(follower->ledger));
            next_check_ns = clock_now_ns() + NS_PER_SECOND;
        }
    }
}

static int count(struct watch *watch) {
    TRY(watch_try_group(watch->follower.ledger->events));
    TRY(watch->argv ? start_program(watch) : attach_to_root(watch));
    uint64_t start_ns = clock_now_ns();
    TRY(follow(watch));
    watch->outcome->elapsed_ns = clock_now_ns() - start_ns;
    return ledger_end_all(watch->follower.ledger);
}

static void *trace(void *context) {
    struct watch *watch = context;
    watch->tracer = gettid();
    watch->status = count(watch);
    watch->error = error_save();
    ledger_abandon(watch->follower.ledger);
    map_free(&watch->follower.unsettled);
    return NULL;
}

/* PTRACE_DETACH needs a stop, and a stop cuts a sleeper's system call short. The end of the
 * tracing thread needs none, so the tracing has a thread of its own. */
static int run_tracer(struct watch *watch) {
    pthread_t thread;
    int code = pthread_create(&thread, NULL, trace, watch);
    if (code)
        return error_set(code, "cannot start a thread: %s", strerror(code));
    pthread_join(thread, NULL);
    while (tgkill(getpid(), watch->tracer, 0) == 0) /* The join returns before the detach. */
        sched_yield();
    error_restore(&watch->error);
    return watch->status;
}

static int run_watch(struct watch *watch) {
    *watch->outcome = (struct run_outcome){.failure_status = EXIT_REPRISE_FAILED};
    take_over(watch);
    int status = run_tracer(watch);
    /* A Ctrl-C that ended the program may not have been taken yet, and must not end reprise. */
    for (int signal; (signal = sigtimedwait(&watch->awaited, NULL, &(struct timespec){0})) > 0;)
        watch->outcome->interrupted |= signal != SIGCHLD;
    hand_back(&watch->inherited);
    return status;
}

int watch_program(char *const *argv, bool inherit, struct ledger *ledger,
                  struct run_outcome *outcome) {
    struct watch watch = {
        .follower = {.ledger = ledger, .inherit = inherit}, .argv = argv, .outcome = outcome};
    int status = run_watch(&watch);
    outcome->wait_status = watch.follower.root_wait_status;
    if (status == 0 || !watch.follower.root || watch.follower.root_ended)
        return status;
    log_message("%s", error_message());
    TEMP_FAILURE_RETRY(waitpid(watch.follower.root, &outcome->wait_status, 0));
    return error_set(-status, "'%s' has finished without an exact count", argv[0]);
}

int watch_process(pid_t pid, bool inherit, struct ledger *ledger, struct run_outcome *outcome) {
    struct watch watch = {.follower = {.ledger = ledger, .root = pid, .inherit = inherit},
                          .outcome = outcome};
    return run_watch(&watch);
}
