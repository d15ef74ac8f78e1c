#include "measure/stat/attach.h"

#include <dirent.h>
#include <errno.h>
#include <linux/kcmp.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/failpoint.h"
#include "base/kernel_file.h"
#include "tracee/procfs.h"
#include "tracee/seize.h"

enum { SEIZE_PATIENCE_US = 200000, SETTLE_POLL_US = 50, ATTACH_PATIENCE_S = 5 };
enum { CHASE_ATTEMPTS = 100, MOST_DOUBTFUL_SCANS = 50, FEWEST_SCANS_TO_GIVE_UP = 10 };

enum kinship { UNKNOWN, MEMBER, STRANGER };

struct id_list {
    VEC(pid_t) ids;
};

struct scan {
    struct follower *follower;
    bool found_change; /* The tree may have more than this scan saw. */
    bool saw_departure;
    uint64_t sleepers_deadline_ns;
    uint64_t reaped;     /* A number that grows whenever a member reaps a child. */
    struct map kinships; /* By pid, for this scan. */
    struct map zombies;  /* Those that an earlier scan saw, and whose children it has led to. */
    VEC(pid_t) line;     /* Room for find_kinship. */
};

static void list_ids(const char *path, struct id_list *list) {
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
        if (id > 0)
            vec_push(&list->ids, id);
    }
    closedir(folder);
}

/* The letter of proc(5), which is X for a thread that is gone. */
static char thread_state(pid_t tid) {
    char state[32] = "X";
    kernel_status_text(tid, "State", state, sizeof state);
    return state[0];
}

static sigjmp_buf seize_timed_out; /* Shared with the signal handler. Only one thread attaches. */

static void leave_seize(int signal) {
    (void)signal;
    siglongjmp(seize_timed_out, 1);
}

/* PTRACE_SEIZE waits for an exec to finish, and the exec waits until we have reaped the other
 * threads that we seized. The kernel restarts the call after any handler, hence the jump. */
static int seize_patiently(pid_t tid) {
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    struct sigaction previous;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = leave_seize}, &previous);
    volatile int status = -ETIMEDOUT;
    if (sigsetjmp(seize_timed_out, true) == 0) {
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = SEIZE_PATIENCE_US}, NULL);
        pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
        status = seize_thread(tid, FOLLOWER_PTRACE_OPTIONS | PTRACE_O_TRACEEXIT);
        setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
        pthread_sigmask(SIG_BLOCK, &alarm, NULL);
    }
    sigaction(SIGALRM, &previous, NULL);
    return status;
}

static int serve_all_waiting(struct follower *follower) {
    int status = FOLLOWER_SERVED;
    for (size_t left = 2 * follower->ledger->live.count; left && status == FOLLOWER_SERVED; left--)
        status = follower_serve(follower);
    return status < 0 ? status : 0;
}

/* A fork that began before the seize is not traced. Only a stop, or an ordinary sleep, shows that
 * a thread is not inside one. */
static void bring_to_rest(struct follower *follower, pid_t tid) {
    char state = thread_state(tid);
    if (state != 'R' && state != 'D')
        return;
    ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
    map_put(&follower->unsettled, tid, true);
}

static bool has_vfork_child(const struct ledger *ledger, const struct ledger_thread *parent) {
    vec_each (other, &ledger->threads)
        if ((*other)->pid != parent->pid &&
            syscall(SYS_kcmp, parent->tid, (*other)->tid, KCMP_VM, 0, 0) == 0)
            return true;
    return false;
}

/* A fork can sleep uninterruptibly before it has a child. A thread that stays so for long, such as
 * the parent of a vfork, remains unsettled, and the follower asks for a scan when it comes out. */
static void wait_for_rest(struct scan *scan) {
    struct follower *follower = scan->follower;
    vec_each (thread, &follower->ledger->threads) {
        pid_t tid = (*thread)->tid;
        if (!map_get(&follower->unsettled, tid))
            continue;
        char state;
        while ((state = thread_state(tid)) == 'R' ||
               (state == 'D' && clock_now_ns() < scan->sleepers_deadline_ns &&
                !has_vfork_child(follower->ledger, *thread)))
            usleep(SETTLE_POLL_US);
        if (state == 'D')
            continue;
        map_remove(&follower->unsettled, tid);
        scan->found_change = true;
    }
}

static bool is_ours(pid_t tid) {
    return kernel_status_number(tid, "TracerPid") == gettid();
}

static int take_thread(struct scan *scan, pid_t tid) {
    struct follower *follower = scan->follower;
    struct ledger_thread *known = ledger_find(follower->ledger, tid);
    if (known && is_ours(tid))
        return 0;
    if (known) /* A thread that we did not have yet has taken its id, by an exec. */
        TRY(ledger_end(follower->ledger, known));
    if (thread_state(tid) == 'Z' && kernel_status_number(tid, "Tgid") == tid) {
        scan->found_change |= !map_get(&scan->zombies, tid);
        map_put(&scan->zombies, tid, true);
        return 0;
    }
    scan->found_change = true;
    failpoint("attach_thread");
    int status = seize_patiently(tid);
    if (status == -ETIMEDOUT)
        return serve_all_waiting(follower);
    if (status == -ESRCH)
        return 0;
    if (status < 0 && !is_ours(tid)) /* The child of a seized thread is ours already. */
        return status;
    ledger_add(follower->ledger, tid, 0);
    bring_to_rest(follower, tid);
    return 0;
}

static int take_process(struct scan *scan, pid_t pid) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    struct id_list threads = {0};
    list_ids(path, &threads);
    int status = 0;
    for (size_t i = 0; i < threads.ids.count && status == 0; i++)
        status = take_thread(scan, threads.ids.items[i]);
    /* A listing can skip threads while others exit. */
    long thread_count = kernel_status_number(pid, "Threads");
    scan->found_change |= thread_count > 0 && (size_t)thread_count != threads.ids.count;
    scan->saw_departure |= thread_count <= 0;
    vec_free(&threads.ids);
    return status;
}

/* Walks up the parents until it meets a process whose kinship this scan knows. */
static enum kinship find_kinship(struct scan *scan, pid_t pid) {
    scan->line.count = 0;
    enum kinship kinship = UNKNOWN;
    while (pid > 0 && (kinship = map_get(&scan->kinships, pid)) == UNKNOWN) {
        vec_push(&scan->line, pid);
        pid = (pid_t)kernel_status_number(pid, "PPid");
    }
    scan->saw_departure |= pid < 0;
    if (pid == 0)
        kinship = STRANGER;
    vec_each (ancestor, &scan->line)
        if (kinship != UNKNOWN)
            map_put(&scan->kinships, *ancestor, kinship);
    return kinship;
}

static pid_t newest_id(void) {
    char load[128];
    kernel_file_read(load, sizeof load, "/proc/loadavg");
    const char *last_field = strrchr(load, ' ');
    return last_field ? (pid_t)strtol(last_field, NULL, 10) : 0;
}

/* A line of processes that each fork and exit at once outruns any listing. Its latest member has
 * the id that the kernel gave out last. */
static int chase_newest(struct scan *scan) {
    pid_t resolved = 0;
    for (int attempt = 0; attempt < CHASE_ATTEMPTS; attempt++) {
        pid_t tid = newest_id();
        if (tid == resolved)
            break;
        pid_t pid = (pid_t)kernel_status_number(tid, "Tgid");
        if (pid <= 0)
            continue;
        if (find_kinship(scan, pid) == MEMBER)
            TRY(take_thread(scan, tid));
        resolved = tid;
    }
    return 0;
}

static int take_descendants(struct scan *scan) {
    const struct follower *follower = scan->follower;
    if (!follower->root_ended)
        map_put(&scan->kinships, follower->root, MEMBER);
    vec_each (thread, &follower->ledger->threads)
        if (ledger_find(follower->ledger, (*thread)->tid))
            map_put(&scan->kinships, (*thread)->pid, MEMBER);
    map_put(&scan->kinships, getpid(), STRANGER);
    struct id_list processes = {0};
    list_ids("/proc", &processes);
    int status = chase_newest(scan);
    /* The newest come first, since they are the likeliest to be gone in a moment. */
    for (size_t i = processes.ids.count; i-- > 0 && status == 0;)
        if (find_kinship(scan, processes.ids.items[i]) == MEMBER)
            status = take_process(scan, processes.ids.items[i]);
    vec_free(&processes.ids);
    map_free(&scan->kinships);
    return status;
}

/* Those that we have seized cannot end meanwhile. So a member that reaps has had a child that we
 * missed, even if no scan ever saw it. The page faults of its reaped children give that away. */
static void notice_reaping(struct scan *scan) {
    enum { FAULTS_OF_REAPED_FIELD = 11 };
    uint64_t reaped = 0;
    vec_each (thread, &scan->follower->ledger->threads) {
        AUTO_FREE char *statistics =
            (*thread)->tid == (*thread)->pid ? procfs_read((*thread)->pid, "stat", NULL) : NULL;
        reaped += procfs_stat_field(statistics, FAULTS_OF_REAPED_FIELD);
    }
    scan->found_change |= reaped != scan->reaped;
    scan->reaped = reaped;
}

/* A process that was gone before we saw whose it was may have left a child in the tree. On a busy
 * machine it is mostly a stranger, so that alone calls for only so many more scans. */
static int scan_until_whole(struct scan *scan) {
    struct follower *follower = scan->follower;
    time_t deadline = time(NULL) + ATTACH_PATIENCE_S;
    for (int doubts = 0, scans = 0; doubts < MOST_DOUBTFUL_SCANS; scans++) {
        if (scan->found_change && scans >= FEWEST_SCANS_TO_GIVE_UP && time(NULL) > deadline)
            return error_hint(
                error_set(EAGAIN,
                          "cannot attach to %d: its tree forks and exits too fast to be caught",
                          follower->root),
                "stop it with SIGSTOP, attach, and then send SIGCONT");
        scan->found_change = scan->saw_departure = follower->needs_scan = false;
        if (!follower->root_ended)
            TRY(take_process(scan, follower->root));
        if (follower->inherit)
            TRY(take_descendants(scan));
        wait_for_rest(scan);
        if (follower->inherit)
            notice_reaping(scan);
        if (!scan->found_change && !scan->saw_departure)
            break;
        doubts = scan->found_change ? 0 : doubts + 1;
    }
    return 0;
}

static int open_groups(struct ledger *ledger) {
    vec_each (thread, &ledger->threads)
        if ((*thread)->coverage == COVERAGE_PENDING &&
            ledger_find(ledger, (*thread)->tid) == *thread)
            TRY(ledger_attach(ledger, *thread));
    return 0;
}

int attach_tree(struct follower *follower) {
    follower->attaching = true;
    struct scan scan = {follower, .sleepers_deadline_ns = clock_now_ns() + NS_PER_SECOND};
    int status = scan_until_whole(&scan);
    map_free(&scan.zombies);
    vec_free(&scan.line);
    TRY(status);
    /* Nothing was there to seize, and one more try gives the reason. */
    if (!follower->ledger->threads.count)
        return seize_thread(follower->root, 0);
    TRY(open_groups(follower->ledger));
    follower->attaching = false;
    return 0;
}
