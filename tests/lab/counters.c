/* One gated program and its counter, against rivals for the PMU. */
#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "counter/contention.h"
#include "counter/counter.h"
#include "counter/perf.h"
#include "lab.h"
#include "tracee/gate.h"

struct subject {
    pid_t pid;
    struct counter *counter;
    int counter_fd;
    uint64_t counts[PMU_COUNTERS];
};

struct raw_reading {
    uint64_t members, enabled_ns, running_ns, count;
};

/* Leaves it in its exec stop, counted by a single event or a group. */
static struct subject start(const char *role, size_t group_size) {
    const struct gate_plan plan = {
        .path = "/init", .argv = LAB_COMMAND(role), .ptrace_options = PTRACE_O_TRACEEXIT};
    struct gate gate;
    CHECK(gate_open(&gate, &plan) == 0 && gate_release(&gate) == 0);
    struct subject subject = {.pid = gate.pid, .counter_fd = open("/", O_PATH)};
    close(subject.counter_fd);
    struct counter_event events[PMU_COUNTERS];
    for (size_t i = 0; i < group_size; i++)
        events[i] = instructions_event();
    CHECK((group_size == 1
               ? counter_open(events, gate.pid, &subject.counter)
               : counter_open_group(events, group_size, gate.pid, &subject.counter)) == 0);
    return subject;
}

static int resume(const struct subject *subject) {
    int status;
    CHECK(ptrace(PTRACE_CONT, subject->pid, NULL, NULL) == 0);
    CHECK(waitpid(subject->pid, &status, 0) == subject->pid);
    return status;
}

static void run_to_exit_stop(const struct subject *subject) {
    CHECK(resume(subject) >> 16 == PTRACE_EVENT_EXIT);
}

static int checked_read(struct subject *subject) {
    return counter_read(subject->counter, subject->counts);
}

static uint64_t count_run(const char *role, size_t group_size) {
    struct subject subject = start(role, group_size);
    run_to_exit_stop(&subject);
    CHECK(resume(&subject) == 0);
    CHECK(checked_read(&subject) == 0);
    CHECK(subject.counts[group_size - 1] == subject.counts[0]);
    counter_close(subject.counter);
    return subject.counts[0];
}

static void check_exact(size_t group_size) {
    CHECK(count_run("spin1", group_size) - count_run("spin0", group_size) == SPIN_INSTRUCTIONS);
}

static void check_survey(size_t free, pid_t rival) {
    struct counter_event event = instructions_event();
    struct contention contention;
    contention_survey(&event, &contention);
    CHECK(contention.cpus.count == 1 && contention.cpus.items[0].total == PMU_COUNTERS);
    CHECK(contention.cpus.items[0].free == free);
    CHECK(contention.holders.found.count == 1 && contention.holders.found.items[0].pid == rival);
    contention_free(&contention);
}

static void check_evicted_by(pid_t rival, size_t group_size) {
    struct subject subject = start("spin0", group_size);
    run_to_exit_stop(&subject);
    CHECK(checked_read(&subject) == -EIO);
    CHECK(message_has("on thread %d (init): read returned 0 bytes", subject.pid));
    CHECK(message_has("pid %d, ", rival) && message_has("rival hold"));
}

static void alone(void) {
    check_exact(1);
}

static void flexible_rivals(void) {
    pid_t rival = rival_start(8, FLEXIBLE);
    check_exact(1);
    check_survey(PMU_COUNTERS, rival);
}

static void flexible_counter(void) {
    rival_start(8, FLEXIBLE);
    struct perf_event_attr attr = instructions_event().attr;
    attr.read_format =
        PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    AUTO_CLOSE int fd = perf_open(&attr, 0, -1);
    spin(SPIN_INSTRUCTIONS);
    struct raw_reading reading;
    CHECK(read(fd, &reading, sizeof reading) == sizeof reading);
    CHECK(reading.running_ns < reading.enabled_ns && reading.count < SPIN_INSTRUCTIONS);
}

static void five_pinned_rivals(void) {
    pid_t rival = rival_start(PMU_COUNTERS - 1, PINNED);
    check_exact(1);
    check_survey(1, rival);
}

static void six_pinned_rivals(void) {
    pid_t rival = rival_start(PMU_COUNTERS, PINNED);
    check_survey(0, rival);
    check_evicted_by(rival, 1);
    CHECK(message_has("0 of 6 on CPU 0"));
}

static void cgroup_rivals(void) {
    pid_t rival = rival_start(PMU_COUNTERS, PINNED | ON_CGROUP);
    check_exact(1);
    check_survey(PMU_COUNTERS, rival);
    join_cgroup();
    check_evicted_by(rival, 1);
    CHECK(message_has("0 of 6 on CPU 0") && message_has("the cgroup " CGROUP));
}

static void flexible_cgroup_rivals(void) {
    rival_start(8, FLEXIBLE | ON_CGROUP);
    join_cgroup();
    check_exact(1);
}

/* It counts for a while, and is evicted for the rest of its run by a rival that then leaves. */
static struct subject start_and_evict(void) {
    struct subject subject = start("spin1", 1);
    CHECK(counter_interrupt_after(subject.counter, SPIN_INSTRUCTIONS / 2) == 0);
    CHECK(WSTOPSIG(resume(&subject)) == COUNTER_SIGNAL);
    CHECK(checked_read(&subject) == 0 && counter_interrupt_after(subject.counter, 0) == 0);
    pid_t rival = rival_start(PMU_COUNTERS, PINNED);
    run_to_exit_stop(&subject);
    rival_stop(rival);
    return subject;
}

static void rival_has_left(void) {
    struct subject subject = start_and_evict();
    CHECK(checked_read(&subject) == -EIO);
    CHECK(message_has("read returned 0 bytes") && message_has("the holder has let go"));
}

static void check_trap_is_seen_through(struct subject *subject) {
    struct raw_reading reading;
    CHECK(read(subject->counter_fd, &reading, sizeof reading) == sizeof reading);
    CHECK(reading.enabled_ns == reading.running_ns && reading.count < SPIN_INSTRUCTIONS);
    CHECK(checked_read(subject) == -EIO && message_has("it was off for"));
}

static void enable_trap(void) {
    struct subject subject = start_and_evict();
    CHECK(ioctl(subject.counter_fd, PERF_EVENT_IOC_ENABLE, 0) == 0);
    check_trap_is_seen_through(&subject);
}

static void exit_trap(void) {
    struct subject subject = start_and_evict();
    CHECK(resume(&subject) == 0);
    check_trap_is_seen_through(&subject);
}

/* Any lead that the counter gained on its witness could hide a loss of that length. */
static void witness_keeps_the_same_time(void) {
    struct subject subject = start("spin1", 1);
    run_to_exit_stop(&subject);
    struct raw_reading counter, witness;
    CHECK(read(subject.counter_fd, &counter, sizeof counter) == sizeof counter);
    CHECK(read(subject.counter_fd + 1, &witness, sizeof witness) == sizeof witness);
    CHECK(counter.enabled_ns == witness.enabled_ns);
}

static void group_is_not_split(void) {
    pid_t rival = rival_start(PMU_COUNTERS - 2, PINNED);
    check_exact(2);
    check_evicted_by(rival, 3);
    CHECK(message_has("lost group r8,r8,r8") && message_has("2 of 6 on CPU 0"));
}

static void group_is_too_large(void) {
    struct counter_event events[PMU_COUNTERS + 1];
    for (size_t i = 0; i < ARRAY_LENGTH(events); i++)
        events[i] = instructions_event();
    struct counter *group;
    CHECK(counter_open_group(events, ARRAY_LENGTH(events), getpid(), &group) == -EINVAL);
    CHECK(message_has("7 hardware events") && message_has("the PMU has 6 counters"));
}

static void interrupts(void) {
    enum { PERIOD = CALLING_INSTRUCTIONS / 200 };
    uint64_t quiet = count_run("calls", 1);
    struct subject subject = start("calls", 1);
    for (int i = 0; i < 100; i++) {
        uint64_t before = subject.counts[0];
        CHECK(counter_interrupt_after(subject.counter, PERIOD) == 0);
        CHECK(WSTOPSIG(resume(&subject)) == COUNTER_SIGNAL && checked_read(&subject) == 0);
        CHECK(subject.counts[0] - before >= PERIOD);
        CHECK(subject.counts[0] - before <= PERIOD + instructions_event().skid);
    }
    CHECK(counter_interrupt_after(subject.counter, 0) == 0);
    run_to_exit_stop(&subject);
    CHECK(checked_read(&subject) == 0 && subject.counts[0] == quiet);
}

static void throttling(void) {
    sigset_t overflow;
    sigemptyset(&overflow);
    sigaddset(&overflow, COUNTER_SIGNAL);
    sigprocmask(SIG_BLOCK, &overflow, NULL);
    struct subject subject = start("calls", 1);
    CHECK(counter_interrupt_after(subject.counter, 100) == 0);
    run_to_exit_stop(&subject);
    struct raw_reading reading;
    CHECK(read(subject.counter_fd, &reading, sizeof reading) == sizeof reading);
    CHECK(reading.enabled_ns == reading.running_ns && reading.count < CALLING_INSTRUCTIONS);
    CHECK(checked_read(&subject) == -EIO && message_has("may have paused it"));
}

const struct experiment counter_experiments[] = {
    {"no rival: exact", alone},
    {"8 flexible per-CPU events: exact", flexible_rivals},
    {"8 flexible per-CPU events: a flexible counter would lose counts", flexible_counter},
    {"8 flexible cgroup events: exact", flexible_cgroup_rivals},
    {"5 pinned per-CPU events: exact", five_pinned_rivals},
    {"6 pinned per-CPU events: fails, and names the holder", six_pinned_rivals},
    {"6 pinned cgroup events: exact outside, and fails inside", cgroup_rivals},
    {"a loss outlasts the rival", rival_has_left},
    {"PERF_EVENT_IOC_ENABLE does not hide a loss", enable_trap},
    {"the thread's exit does not hide a loss", exit_trap},
    {"the witness keeps the counter's time to the nanosecond", witness_keeps_the_same_time},
    {"a group is never split", group_is_not_split},
    {"a group that can never fit is told the number of counters", group_is_too_large},
    {"overflows interrupt within the skid, and add nothing", interrupts},
    {"throttling does not hide a loss", throttling},
    {NULL, NULL},
};
