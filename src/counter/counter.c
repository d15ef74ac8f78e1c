#include "counter/counter.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/failpoint.h"
#include "base/kernel_file.h"
#include "base/vec.h"
#include "counter/contention.h"
#include "counter/overflow_log.h"
#include "counter/perf.h"

static const uint64_t NEVER = 1ULL << 60;

struct member {
    struct counter_event event;
    int fd;
    uint64_t before_exec; /* What the descriptors that this one replaced had counted. */
};

/* An evicted event's times both stop, and it reads in full again once it is enabled anew or its
 * thread exits. So beside it runs a witness: a dummy event that cannot be evicted, and whose time
 * the counter's must keep up with. The witness is opened last and read first, so a counter that
 * was never lost is never behind, even on a running thread. */
struct counter {
    pid_t tid;
    bool interrupts;
    int witness_fd;
    int signal_fd_before_exec;
    struct overflow_log overflows;
    bool was_throttled; /* By a log that has been closed. */
    char *loss;         /* The message of the first read that failed. */
    size_t member_count;
    struct member members[]; /* The first leads the group. */
};

/* This thread's whose log is open, oldest first. */
static _Thread_local VEC(struct counter *) logging;

enum {
    READ_FORMAT =
        PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING
};

struct reading {
    uint64_t member_count, enabled_ns, running_ns;
    uint64_t counts[COUNTER_GROUP_LIMIT];
};

static size_t reading_size(size_t member_count) {
    return offsetof(struct reading, counts) + member_count * sizeof(uint64_t);
}

/* The first member that takes a counter of the PMU, or else the leader. */
static const struct counter_event *scarcest_event(const struct counter *counter) {
    for (size_t i = 0; i < counter->member_count; i++)
        if (counter_event_needs_pmu(&counter->members[i].event))
            return &counter->members[i].event;
    return &counter->members[0].event;
}

/* Prepends "VERB counter EVENT on thread TID (NAME)" to the error. */
static int blame(const struct counter *counter, const char *verb, int status) {
    char events[512], thread[64];
    size_t used = 0;
    for (size_t i = 0; i < counter->member_count && used < sizeof events; i++)
        used += snprintf(events + used, sizeof events - used, "%s%s", i ? "," : "",
                         counter->members[i].event.name);
    if (kernel_file_read(thread, sizeof thread, "/proc/%d/comm", counter->tid) < 0)
        snprintf(thread, sizeof thread, "exited");
    return error_prepend(status, "%s %s %s on thread %d (%s)", verb,
                         counter->member_count > 1 ? "group" : "counter", events, counter->tid,
                         thread);
}

static int explain_member_refusal(const struct counter *counter, size_t index, int code) {
    const struct counter_event *event = &counter->members[index].event;
    size_t wanted = 0;
    for (size_t i = 0; i < counter->member_count; i++)
        wanted += counter_event_needs_pmu(&counter->members[i].event);
    if (code == EINVAL && wanted > 1 && counter_event_needs_pmu(event)) {
        size_t total = contention_total_counters(event);
        if (total)
            return error_hint(error_set(code,
                                        "its %zu hardware events do not fit together: the PMU has "
                                        "%zu counters for an event like %s",
                                        wanted, total, event->name),
                              "split them over several runs");
    }
    int status = perf_explain_refusal(event, code);
    return counter->member_count > 1 ? error_prepend(status, "%s", event->name) : status;
}

static int open_members(struct counter *counter) {
    for (size_t i = 0; i < counter->member_count; i++) {
        struct perf_event_attr attr = counter->members[i].event.attr;
        attr.read_format = READ_FORMAT;
        attr.pinned = i == 0;
        attr.sample_period = counter->interrupts ? NEVER : 0;
        counter->members[i].fd = perf_open(&attr, counter->tid, i ? counter->members[0].fd : -1);
        if (counter->members[i].fd < 0)
            return explain_member_refusal(counter, i, -counter->members[i].fd);
    }
    return 0;
}

static int open_witness(struct counter *counter) {
    struct counter_event dummy;
    counter_event_init(&dummy, "dummy", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
    dummy.attr.read_format = READ_FORMAT;
    counter->witness_fd = perf_open(&dummy.attr, counter->tid, -1);
    if (counter->witness_fd < 0)
        return perf_explain_refusal(&dummy, -counter->witness_fd);

    /* Before Linux 6.2 a thread's software and hardware events have separate clocks. A hardware
     * sibling moves the witness to the hardware clock, where it stays when the sibling is closed.
     */
    const struct counter_event *event = scarcest_event(counter);
    if (!counter_event_needs_pmu(event))
        return 0;
    struct perf_event_attr attr = event->attr;
    attr.disabled = 1;
    AUTO_CLOSE int sibling = perf_open(&attr, counter->tid, counter->witness_fd);
    return sibling < 0 ? perf_explain_refusal(event, -sibling) : 0;
}

static int route_overflows(struct counter *counter) {
    int fd = counter->members[0].fd;
    struct f_owner_ex owner = {.type = F_OWNER_TID, .pid = counter->tid};
    if (fcntl(fd, F_SETOWN_EX, &owner) != 0 || fcntl(fd, F_SETSIG, COUNTER_SIGNAL) != 0 ||
        fcntl(fd, F_SETFL, O_ASYNC) != 0)
        return error_from_errno("cannot send its overflows to the thread");
    return 0;
}

static void close_log(struct counter *counter) {
    for (size_t i = 0; counter->overflows.header && i < logging.count; i++)
        if (logging.items[i] == counter) {
            vec_remove(&logging, i, 1);
            overflow_log_close(&counter->overflows);
        }
}

static void close_events(struct counter *counter) {
    close_log(counter);
    release_descriptor(&counter->witness_fd);
    counter->witness_fd = -1;
    /* Siblings first: without their leader they would go on as events of their own. */
    for (size_t i = counter->member_count; i-- > 0;) {
        release_descriptor(&counter->members[i].fd);
        counter->members[i].fd = -1;
    }
}

static int open_events(struct counter *counter) {
    int status = open_members(counter);
    if (status == 0)
        status = open_witness(counter);
    if (status == 0 && counter->interrupts)
        status = route_overflows(counter);
    if (status == 0)
        return 0;
    close_events(counter);
    return blame(counter, "cannot open", status);
}

static int create(const struct counter_event *events, size_t event_count, pid_t tid,
                  bool interrupts, struct counter **created) {
    struct counter *counter = alloc_zeroed(sizeof *counter + event_count * sizeof(struct member));
    *counter = (struct counter){.tid = tid ? tid : gettid(),
                                .interrupts = interrupts,
                                .witness_fd = -1,
                                .signal_fd_before_exec = -1,
                                .member_count = event_count};
    for (size_t i = 0; i < event_count; i++)
        counter->members[i] = (struct member){.event = events[i], .fd = -1};
    int status = open_events(counter);
    if (status < 0)
        free(counter);
    *created = status < 0 ? NULL : counter;
    return status;
}

int counter_open(const struct counter_event *event, pid_t tid, struct counter **counter) {
    return create(event, 1, tid, true, counter);
}

int counter_open_group(const struct counter_event *events, size_t event_count, pid_t tid,
                       struct counter **counter) {
    if (event_count == 0 || event_count > COUNTER_GROUP_LIMIT)
        return error_set(EINVAL, "a group has 1 to %d events, not %zu", COUNTER_GROUP_LIMIT,
                         event_count);
    return create(events, event_count, tid, false, counter);
}

void counter_close(struct counter *counter) {
    if (!counter)
        return;
    close_events(counter);
    free(counter->loss);
    free(counter);
}

static int report_eviction(struct counter *counter, const char *evidence) {
    close_events(counter); /* So that the probes find what this counter could have had. */
    AUTO_FREE char *diagnosis = contention_diagnose(scarcest_event(counter));
    return error_hint(error_set(EIO, "%s\n%s", evidence, diagnosis),
                      "\nnext step: stop the holder, ask for fewer events, or count ticks with "
                      "--counter soft. 'reprise doctor' checks again.");
}

static int read_and_check(struct counter *counter, struct reading *reading) {
    struct reading witness;
    if (read(counter->witness_fd, &witness, sizeof witness) != (ssize_t)reading_size(1))
        return error_set(EIO, "the event that keeps its time cannot be read");
    ssize_t length = read(counter->members[0].fd, reading, sizeof *reading);
    if (length < 0)
        return error_from_errno("cannot read it");
    char evidence[128];
    if (length != (ssize_t)reading_size(counter->member_count)) {
        snprintf(evidence, sizeof evidence, "read returned %zd bytes, so the kernel evicted it",
                 length);
        return report_eviction(counter, evidence);
    }
    if (reading->enabled_ns < witness.enabled_ns) {
        snprintf(evidence, sizeof evidence, "it was off for %" PRIu64 " ns while the thread ran",
                 witness.enabled_ns - reading->enabled_ns);
        return report_eviction(counter, evidence);
    }
    if (reading->running_ns != reading->enabled_ns)
        return error_hint(
            error_set(EIO,
                      "it counted for only %lu of %lu ns\nlikely cause: the thread ran on a CPU "
                      "that lacks the event, such as the other type of core of a hybrid CPU.",
                      reading->running_ns, reading->enabled_ns),
            "\nnext step: keep it on one type with taskset ('reprise doctor' lists them), or count "
            "ticks with --counter soft.");
    if (counter->was_throttled || overflow_log_throttled(&counter->overflows))
        return error_hint(
            error_set(
                EIO, "it overflowed so often that the kernel may have paused it\nlikely cause: the "
                     "thread blocks SIGSTKFLT, or kernel.perf_event_max_sample_rate is very low."),
            "\nnext step: raise that setting, or count ticks with --counter soft.");
    return 0;
}

int counter_read(struct counter *counter, uint64_t *count) {
    if (counter->loss)
        return error_set(EIO, "%s", counter->loss);
    failpoint("counter_read");
    struct reading reading = {0};
    if (read_and_check(counter, &reading) < 0) {
        blame(counter, "lost", -EIO);
        counter->loss = alloc_printf("%s", error_message());
        return -EIO;
    }
    for (size_t i = 0; i < counter->member_count; i++)
        count[i] = counter->members[i].before_exec + reading.counts[i];
    return 0;
}

int counter_follow_exec(struct counter *counter, pid_t tid) {
    uint64_t counts[COUNTER_GROUP_LIMIT] = {0};
    counter->tid = tid;
    TRY(counter_read(counter, counts));
    for (size_t i = 0; i < counter->member_count; i++)
        counter->members[i].before_exec = counts[i];
    counter->signal_fd_before_exec = counter->members[0].fd;
    close_events(counter);
    int status = open_events(counter);
    if (status < 0)
        counter->loss = alloc_printf("%s", error_message());
    return status;
}

/* PERIOD restarts the countdown and keeps the count. ENABLE and REFRESH would hide a loss. */
static int set_period(struct counter *counter, uint64_t period) {
    if (ioctl(counter->members[0].fd, PERF_EVENT_IOC_PERIOD, &period) == 0)
        return 0;
    return blame(counter, "cannot arm", error_from_errno("a period of %" PRIu64, period));
}

/* Logs are locked memory, of which a user has little. When it runs out, the oldest gives way. Its
 * counter is disarmed first, so it cannot be throttled unseen. */
static int open_log(struct counter *counter) {
    int status;
    while ((status = overflow_log_open(&counter->overflows, counter->members[0].fd)) < 0 &&
           logging.count > 0) {
        struct counter *oldest = logging.items[0];
        TRY(set_period(oldest, NEVER));
        oldest->was_throttled |= overflow_log_throttled(&oldest->overflows);
        close_log(oldest);
    }
    if (status == 0)
        vec_push(&logging, counter);
    return status;
}

int counter_interrupt_after(struct counter *counter, uint64_t counts) {
    if (counter->loss)
        return error_set(EIO, "%s", counter->loss);
    const struct counter_event *event = &counter->members[0].event;
    if (counts == 0 || counts >= NEVER)
        return set_period(counter, NEVER);
    bool is_hardware = counter_event_needs_pmu(event);
    bool can_be_throttled = is_hardware || counter_event_is_time(event);
    if (can_be_throttled && !counter->overflows.header)
        TRY(open_log(counter));
    return set_period(counter, is_hardware ? MAX(counts, COUNTER_SHORTEST_PERIOD) : counts);
}

bool counter_sent(const struct counter *counter, const siginfo_t *info) {
    /* From Linux 6.15 an eviction sends it too, as POLL_ERR. The next read reports that. */
    return info->si_signo == COUNTER_SIGNAL && info->si_code >= POLL_IN &&
           info->si_code <= POLL_HUP &&
           (info->si_fd == counter->members[0].fd || info->si_fd == counter->signal_fd_before_exec);
}
