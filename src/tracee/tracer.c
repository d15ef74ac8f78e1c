#include "tracee/tracer.h"

#include <dirent.h>
#include <errno.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/common_lock.h"
#include "base/debug.h"
#include "base/error.h"
#include "base/tally.h"
#include "tracee/beacon.h"
#include "tracee/errands.h"
#include "tracee/procfs.h"
#include "tracee/space.h"

enum { OWN_TASKS = __WALL | __WNOTHREAD };

#define PERIOD_NS (TRACER_PERIOD_MS * 1000000L)

/* The process has one count, for all its tracers. Their timers fire together, and the first to be
 * heard of adds to it. */
static _Atomic unsigned periods;
static _Atomic uint64_t counted_beat;
static _Thread_local uint64_t own_beat; /* The monotonic time of the last signal, in periods. */

bool tracer_take_alarm(const siginfo_t *info) {
    errand_run();
    if (info->si_code == SI_TIMER) {
        own_beat += 1 + info->si_overrun;
        if (atomic_exchange(&counted_beat, own_beat) != own_beat)
            periods = (periods + 1) & TRACER_PERIOD_MASK;
    }
    return info->si_code == SI_TIMER || (info->si_code == SI_TKILL && info->si_pid == getpid());
}

static void on_alarm(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)context;
    tracer_take_alarm(info);
}

unsigned tracer_periods(void) {
    return periods;
}

static int bind_to_cpu(pid_t tid, unsigned cpu) {
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    return sched_setaffinity(tid, sizeof set, &set) ? error_from_errno("cannot run on CPU %u", cpu)
                                                    : 0;
}

int tracer_bind(const struct task *task, unsigned cpu) {
    return bind_to_cpu(task->tid, cpu);
}

/* The kernel likes to wake a thread on its waker's CPU, where it would hold up the program. */
static void keep_helpers_off(unsigned cpu) {
    DIR *threads = opendir("/proc/self/task");
    for (const struct dirent *entry; threads && (entry = readdir(threads));) {
        pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);
        cpu_set_t set;
        if (tid && sched_getaffinity(tid, sizeof set, &set) == 0 && CPU_COUNT(&set) > 1) {
            CPU_CLR(cpu, &set);
            sched_setaffinity(tid, sizeof set, &set);
        }
    }
    if (threads)
        closedir(threads);
}

/* It signals the calling thread. A signal for the whole process would swallow a SIGALRM that
 * someone sends while it is pending. */
int tracer_start_timer(struct tracer *tracer) {
    struct sigevent alarm = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGALRM};
    alarm._sigev_un._tid = gettid();
    own_beat = clock_now_ns() / PERIOD_NS;
    struct itimerspec beats = {clock_timespec(PERIOD_NS),
                               clock_timespec((own_beat + 1) * PERIOD_NS)};
    tracer->has_timer = timer_create(CLOCK_MONOTONIC, &alarm, &tracer->timer) == 0;
    if (!tracer->has_timer)
        return error_hint(error_from_errno("cannot make a timer"), "raise 'ulimit -i'");
    timer_settime(tracer->timer, TIMER_ABSTIME, &beats, NULL);
    return 0;
}

int tracer_start(struct tracer *tracer, unsigned cpu) {
    TRY(bind_to_cpu(0, cpu));
    keep_helpers_off(cpu);
    tracer->period_seen = periods;
    tracer->thread = pthread_self();
    sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = on_alarm, .sa_flags = SA_SIGINFO}, NULL);
    signal(SIGCHLD, SIG_DFL); /* If it were ignored, the kernel would reap for us. */
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
    return tracer_start_timer(tracer);
}

void tracer_add_sibling(struct tracer *first, struct tracer *tracer) {
    tracer->batches = first->batches;
    tracer->uses_beacon = first->uses_beacon;
    tracer->has_foreign_filters = first->has_foreign_filters;
    tracer->note_report = first->note_report;
    tracer->sibling = first->sibling ?: first;
    first->sibling = tracer;
}

void tracer_nudge(struct tracer *tracer) {
    if (!tracer->sibling || pthread_equal(tracer->thread, pthread_self()))
        return;
    tracer->is_nudged = true;
    pthread_kill(tracer->thread, SIGALRM);
}

uintptr_t tracer_options(const struct tracer *tracer) {
    return TRACER_OPTIONS | PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL |
           (tracer->batches && !tracer->uses_beacon ? PTRACE_O_TRACESECCOMP : 0) |
           (tracer->is_live ? PTRACE_O_TRACEEXIT : 0);
}

struct task *tracer_find(const struct tracer *tracer, pid_t tid) {
    struct task *task = map_get_pointer(&tracer->tasks, tid);
    for (const struct tracer *other = tracer->sibling; !task && other && other != tracer;
         other = other->sibling)
        task = map_get_pointer(&other->tasks, tid);
    return task;
}

void tracer_give(struct task *task, struct tracer *to) {
    map_remove(&task->tracer->tasks, task->tid);
    map_put_pointer(&to->tasks, task->tid, task);
    task->tracer = to;
}

bool tracer_wants_interrupt(struct tracer *tracer) {
    if (tracer->period_seen == periods && !tracer->is_nudged)
        return false;
    tracer->is_nudged = false;
    unsigned before = tracer->period_seen, watchdog = tracer->watchdog_periods;
    tracer->period_seen = periods;
    if (watchdog && before / watchdog != tracer->period_seen / watchdog)
        return true;
    return tracer->should_interrupt && tracer->should_interrupt(tracer->context);
}

/* A child can report before its parent's clone does, so a task is made at first sight. */
static struct task *find_or_add(struct tracer *tracer, pid_t tid) {
    struct task *task = tracer_find(tracer, tid);
    if (!task) {
        task = alloc_zeroed(sizeof *task);
        task->tracer = tracer;
        task->tid = tid;
        map_put_pointer(&tracer->tasks, tid, task);
    }
    return task;
}

bool tracer_has_lost(const struct task *task) {
    siginfo_t info;
    return waitid(P_PID, task->tid, &info, __WALL | WEXITED | WNOHANG | WNOWAIT) < 0;
}

void tracer_expect_exec(struct task *task, pid_t leader_tid) {
    struct task *leader = map_get_pointer(&task->tracer->tasks, leader_tid);
    task->exec_tid = leader && leader != task ? leader_tid : 0;
    if (task->exec_tid)
        leader->is_contested = true;
}

static void note_report(struct task *task) {
    task->tracer->reports++;
    if (task->tracer->note_report)
        task->tracer->note_report(task);
    tracer_nudge(task->tracer); /* Its thread may be waiting for the report that we have taken. */
}

/* A thread that execs takes its leader's id, and the leader vanishes with no report. The kernel
 * names the former id only at the exec's stop, which a killed thread never makes. */
static struct task *resolve_exec(struct task *leader) {
    struct map *tasks = &leader->tracer->tasks;
    for (size_t i = 0; i < tasks->capacity; i++) {
        struct task *task = (struct task *)tasks->slots[i].value;
        if (!task || task->exec_tid != leader->tid || !tracer_has_lost(task))
            continue;
        leader->stop = TASK_DEAD;
        leader->status = 0;
        note_report(leader);
        map_remove(tasks, task->tid);
        task->tid = leader->tid;
        task->exec_tid = 0;
        map_put_pointer(tasks, task->tid, task);
        return task;
    }
    return leader;
}

static enum task_stop classify(const struct task *task, int status) {
    if (!WIFSTOPPED(status))
        return TASK_DEAD;
    switch (status >> 16) {
    case 0:
        return WSTOPSIG(status) == (SIGTRAP | 0x80) ? task->next_call_stop : TASK_SIGNALLED;
    case PTRACE_EVENT_STOP:
        return TASK_TRAPPED;
    case PTRACE_EVENT_SECCOMP:
        return TASK_CALL_ENTRY;
    case PTRACE_EVENT_EXEC:
        return TASK_EXECED;
    case PTRACE_EVENT_EXIT:
        return TASK_EXITING;
    default:
        return TASK_SPAWNED;
    }
}

static void take_report(struct tracer *tracer, pid_t tid, int status) {
    struct task *task = find_or_add(tracer, tid);
    enum task_stop stop = classify(task, status);
    if (beacon_absorbs(task, stop, status))
        return;
    if (task->is_contested && stop >= TASK_EXECED)
        task = resolve_exec(task);
    if (stop == TASK_TRAPPED)
        task->group_stopped = WSTOPSIG(status) != SIGTRAP;
    if (stop == TASK_TRAPPED && task->group_stopped)
        task->stop_signal = WSTOPSIG(status);
    task->traps += stop == TASK_TRAPPED;
    if (stop == TASK_DEAD)
        map_remove(&task->tracer->tasks, tid);
    DEBUG_LOG("%d reports status %#x, a task_stop of %d", tid, status, stop);
    tallies[TALLY_STOPS] += stop != TASK_DEAD;
    task->stop = stop;
    task->status = status;
    task->reported_ns = clock_now_ns();
    leads_collect(&tracer->leads, tid);
    if (task->attend && stop != TASK_DEAD)
        task->attend(task);
    note_report(task);
}

void tracer_give_up(struct task *task, int status) {
    take_report(task->tracer, task->tid, status);
}

static bool is_past_exit_stop(const struct task *task) {
    enum { FLAGS_FIELD = 9, EXITING = 4 };
    AUTO_FREE char *name = alloc_printf("task/%d/stat", task->tid);
    AUTO_FREE char *stat = procfs_read(task->tid, name, NULL);
    return procfs_stat_field(stat, FLAGS_FIELD) & EXITING;
}

static bool is_crowded(struct tracer *tracer) {
    if (tracer->tasks.count < TRACER_MANY_TASKS || !tracer->may_use_leads)
        return false;
    leads_start(&tracer->leads);
    return true;
}

static bool poll_id(struct tracer *tracer, pid_t tid) {
    int status;
    bool has_report = waitpid(tid, &status, __WALL | WNOHANG) > 0;
    if (has_report)
        take_report(tracer, tid, status);
    return has_report;
}

/* Returns whether any led to a report. */
static bool follow_leads(struct tracer *tracer) {
    bool has_any = false;
    for (pid_t tid; (tid = leads_take(&tracer->leads));)
        if (!tracer->sibling || !tracer_find(tracer, tid) || map_get(&tracer->tasks, tid))
            has_any |= poll_id(tracer, tid);
    return has_any;
}

/* Each returns 1 once it has taken a report, and otherwise 0 with errno set. */
static int wait_for_report(struct tracer *tracer, const struct task *task) {
    int status;
    pid_t tid = task ? waitpid(task->tid, &status, __WALL) : waitpid(-1, &status, OWN_TASKS);
    if (tid > 0)
        take_report(tracer, tid, status);
    return tid > 0;
}

/* Reports are taken only under the lock, so a sibling may get this one first. */
static int look_for_report(struct tracer *tracer, const struct task *task) {
    siginfo_t info = {0};
    pid_t tid = task ? task->tid : 0;
    {
        AUTO_ASIDE;
        if (waitid(tid ? P_PID : P_ALL, tid, &info, OWN_TASKS | WEXITED | WNOWAIT) < 0 && !tid &&
            errno == ECHILD)
            pause();
    }
    if (info.si_pid)
        poll_id(tracer, info.si_pid);
    return info.si_pid || (task && task->stop != TASK_RUNNING);
}

static int wait_by(int (*way)(struct tracer *, const struct task *), struct tracer *tracer,
                   struct task *task) {
    /* A task that has just been woken or resumed needs our CPU to get to its stop. */
    if (!task && is_crowded(tracer) &&
        (follow_leads(tracer) || (sched_yield() == 0 && follow_leads(tracer))))
        return 0;
    if (way(tracer, task))
        return 0;
    if (errno != EINTR)
        return error_from_errno("cannot wait for the program");
    /* A killed leader is not reported until its threads are gone, nor the first process of a pid
     * namespace until all others are. And they wait for us. */
    if (task && tracer->is_live && (tracer->tasks.count > 1 || tracer->sibling) &&
        is_past_exit_stop(task))
        return error_set(ESRCH, "thread %d was killed", task->tid);
    return 0;
}

int tracer_wait(struct tracer *tracer, struct task *task) {
    return wait_by(wait_for_report, tracer, task);
}

int tracer_wait_aside(struct tracer *tracer, struct task *task) {
    return wait_by(tracer->sibling ? look_for_report : wait_for_report, tracer, task);
}

int tracer_wait_beside(struct task *busy) {
    enum { PATIENCE_NS_EACH = 400, MOST_PATIENCE_NS = PERIOD_NS };
    struct tracer *tracer = busy->tracer;
    if (!is_crowded(tracer))
        return tracer_wait_aside(tracer, NULL);
    /* It may go to sleep for one whose signal was lost, so in the end all must be looked at. */
    for (bool has_waited = false;; has_waited = true) {
        bool has_news = follow_leads(tracer);
        if (busy->stop == TASK_RUNNING)
            tracer_poll_task(busy);
        if (has_news || busy->stop != TASK_RUNNING)
            return 0;
        if (has_waited)
            return tracer_wait_aside(tracer, NULL);
        if (!leads_await(&tracer->leads,
                         (long)MIN(tracer->tasks.count * PATIENCE_NS_EACH, MOST_PATIENCE_NS)))
            return 0;
    }
}

/* For when many have stopped at once, as at their process's end. Each walk would start anew. */
static void poll_each(struct tracer *tracer) {
    VEC(pid_t) tids = {0};
    for (size_t i = 0; i < tracer->tasks.capacity; i++)
        if (tracer->tasks.slots[i].value)
            vec_push(&tids, (pid_t)tracer->tasks.slots[i].key);
    vec_each (tid, &tids)
        poll_id(tracer, *tid);
    vec_free(&tids);
}

int tracer_poll(struct tracer *tracer) {
    enum { PAUSE_FACTOR = 32, LONGEST_PAUSE_NS = 20000000, WALKS_WORTH_ASKING_EACH = 32 };
    int status;
    pid_t tid;
    follow_leads(tracer);
    uint64_t start_ns = clock_now_ns();
    if (is_crowded(tracer) && start_ns < tracer->next_sweep_ns)
        return 0;
    for (int found = 1; (tid = waitpid(-1, &status, OWN_TASKS | WNOHANG)) > 0; found++) {
        take_report(tracer, tid, status);
        if (found % WALKS_WORTH_ASKING_EACH == 0)
            poll_each(tracer);
        start_ns = clock_now_ns();
    }
    uint64_t end_ns = clock_now_ns();
    tracer->next_sweep_ns = end_ns + MIN(PAUSE_FACTOR * (end_ns - start_ns), LONGEST_PAUSE_NS);
    return tid < 0 && errno != ECHILD ? error_from_errno("cannot wait for the program") : 0;
}

void tracer_poll_task(struct task *task) {
    poll_id(task->tracer, task->tid);
}

struct task *tracer_adopt(struct tracer *tracer, pid_t pid) {
    struct task *task = find_or_add(tracer, pid);
    task->stop = TASK_EXECED;
    return task;
}

int tracer_finish_launch(struct task *task, unsigned cpu) {
    TRY(bind_to_cpu(task->tid, cpu));
    TRY(task_resume(task, RUN_TO_CALL, 0));
    TRY(task_wait(task));
    return task_fetch_registers(task);
}

/* Only one clone at a time is under way, so the task that has no space yet is its child. */
static int await_stranger(struct tracer *tracer, struct task **child) {
    for (;;) {
        for (size_t i = 0; i < tracer->tasks.capacity; i++)
            if ((*child = (struct task *)tracer->tasks.slots[i].value) && !(*child)->space)
                return 0;
        *child = NULL;
        TRY(tracer_wait(tracer, NULL));
    }
}

int tracer_await_child(struct task *parent, struct task **child) {
    unsigned long tid;
    siginfo_t stop;
    /* Once the parent is killed, the message is its exit status. */
    int status = task_ptrace(parent, PTRACE_GETEVENTMSG, 0, &tid);
    if (status == 0 && (status = task_ptrace(parent, PTRACE_GETSIGINFO, 0, &stop)) == 0)
        *child = find_or_add(parent->tracer, (pid_t)tid);
    else
        TRY(parent->tracer->is_live ? await_stranger(parent->tracer, child) : status);
    TRY(task_wait(*child));
    return task_fetch_registers(*child);
}

static void free_task(struct task *task) {
    space_release(task->space);
    free(task);
}

void tracer_remove(struct task *task) {
    if (task->stop != TASK_DEAD)
        kill(task->tid, SIGKILL);
    while (task->stop != TASK_DEAD && tracer_wait(task->tracer, task) == 0)
        if (task->stop == TASK_EXITING)
            task_let_exit(task);
    if (map_get_pointer(&task->tracer->tasks, task->tid) == task)
        map_remove(&task->tracer->tasks, task->tid);
    free_task(task);
}

/* The first process of a pid namespace ends only once a sibling has reaped the others. */
static pid_t reap_any(int *status) {
    AUTO_ASIDE;
    return TEMP_FAILURE_RETRY(waitpid(-1, status, OWN_TASKS));
}

void tracer_finish(struct tracer *tracer) {
    if (tracer->has_timer)
        timer_delete(tracer->timer);
    tracer->note_report = NULL;
    for (size_t i = 0; i < tracer->tasks.capacity; i++) {
        struct task *task = (struct task *)tracer->tasks.slots[i].value;
        if (!task)
            continue;
        kill(task->tid, SIGKILL);
        ptrace(PTRACE_CONT, task->tid, 0, 0);
        free_task(task);
    }
    /* Threads must be reaped before their leaders, so take them in the kernel's order. */
    int status;
    for (pid_t tid; tracer->tasks.count && (tid = reap_any(&status)) > 0;) {
        if (!WIFSTOPPED(status)) {
            map_remove(&tracer->tasks, tid);
            continue;
        }
        kill(tid, SIGKILL);
        ptrace(PTRACE_CONT, tid, 0, 0);
    }
    map_free(&tracer->tasks);
    vec_free(&tracer->leads.tids);
    if (tracer->courier.local)
        close(tracer->courier.local);
    tracer->courier.local = 0;
}
