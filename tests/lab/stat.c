/* stat's tracing of whole trees, with a group of one software and one hardware event. */
#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/kernel_file.h"
#include "lab.h"
#include "measure/stat/watch.h"

static struct event_list events;
static const struct column instructions = {.members = {0, 1}};
static struct run_outcome outcome;

static struct ledger new_ledger(void) {
    counter_event_init(&events.group[0], "task-clock", PERF_TYPE_SOFTWARE,
                       PERF_COUNT_SW_TASK_CLOCK);
    events.group[1] = instructions_event();
    events.group_size = 2;
    return (struct ledger){.events = &events};
}

static uint64_t count_family(const char *role) {
    struct ledger ledger = new_ledger();
    CHECK(watch_program(LAB_COMMAND(role), true, &ledger, &outcome) == 0);
    CHECK(ledger.threads.count == 4 && ledger.misses == 0);
    uint64_t total = ledger_total(&ledger, &instructions);
    ledger_clear(&ledger);
    return total;
}

static void family_is_exact(void) {
    rival_start(8, FLEXIBLE);
    CHECK(count_family("family1") - count_family("family0") == 3ULL * SPIN_INSTRUCTIONS);
}

static void program_finishes_after_a_loss(void) {
    struct ledger ledger = new_ledger();
    CHECK(watch_program(LAB_COMMAND("evict"), true, &ledger, &outcome) == -EIO);
    CHECK(outcome.wait_status == 0 && access("/finished", F_OK) == 0);
}

static volatile uint64_t *heartbeat;

static pid_t start_tree(bool forks) {
    heartbeat = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t pid = fork();
    if (pid > 0)
        return pid;
    for (;; ++*heartbeat) {
        if (forks && fork() == 0)
            _exit(0);
        wait(NULL);
        usleep(10000);
    }
}

static void check_runs_on(pid_t tree) {
    CHECK(kernel_status_number(tree, "TracerPid") == 0);
    for (uint64_t before = *heartbeat; *heartbeat < before + 3;)
        usleep(10000);
}

static void attach_on_a_full_pmu(void) {
    pid_t tree = start_tree(true), rival = rival_start(PMU_COUNTERS, PINNED);
    struct ledger ledger = new_ledger();
    CHECK(watch_process(tree, true, &ledger, &outcome) == -EIO);
    CHECK(message_has("read returned 0 bytes") && message_has("pid %d, 6 events", rival));
    check_runs_on(tree);
}

/* The tree's one thread is evicted, and then comes Ctrl-C. */
static void release_while_evicted(void) {
    pid_t tree = start_tree(false);
    if (fork() == 0) {
        while (kernel_status_number(tree, "TracerPid") == 0)
            usleep(10000);
        usleep(100000);
        rival_start(PMU_COUNTERS, PINNED);
        usleep(100000);
        kill(getppid(), SIGINT);
        pause();
    }
    struct ledger ledger = new_ledger();
    CHECK(watch_process(tree, true, &ledger, &outcome) == -EIO && outcome.interrupted);
    CHECK(message_has("on thread %d", tree) && message_has("read returned 0 bytes"));
    CHECK(message_has("6 events: rival hold"));
    check_runs_on(tree);
}

const struct experiment stat_experiments[] = {
    {"stat counts children and orphans exactly among flexible events", family_is_exact},
    {"stat lets a program finish after a loss, and fails", program_finishes_after_a_loss},
    {"stat -p on a full PMU fails, and the tree runs on", attach_on_a_full_pmu},
    {"stat -p released while evicted fails, and the tree runs on", release_while_evicted},
    {NULL, NULL},
};
