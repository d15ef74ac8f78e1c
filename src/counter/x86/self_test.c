#include "counter/self_test.h"

#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"
#include "counter/counter.h"
#include "counter/x86/cpu.h"
#include "counter/x86/known_code.h"

enum { PASSES = 500, FIRST_ZEN_FAMILY = 0x17, SPECULATED_LOCKS_EVENT = 0x0825 };

/* A counter on the calling thread, with nothing that could disturb it: a signal handler has
 * branches, and another CPU may be another type of core. */
struct bench {
    struct counter *counter;
    sigset_t saved_mask;
    cpu_set_t saved_cpus;
};

static int bench_open(struct bench *bench, const struct counter_event *event) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &bench->saved_mask);
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    sched_getaffinity(0, sizeof bench->saved_cpus, &bench->saved_cpus);
    sched_setaffinity(0, sizeof here, &here);
    return counter_open(event, gettid(), &bench->counter);
}

static bool take_overflow_signal(siginfo_t *info) {
    sigset_t overflow;
    sigemptyset(&overflow);
    sigaddset(&overflow, COUNTER_SIGNAL);
    return sigtimedwait(&overflow, info, &(struct timespec){0}) == COUNTER_SIGNAL;
}

static void bench_close(struct bench *bench) {
    siginfo_t info;
    counter_close(bench->counter);
    take_overflow_signal(&info);
    sched_setaffinity(0, sizeof bench->saved_cpus, &bench->saved_cpus);
    sigprocmask(SIG_SETMASK, &bench->saved_mask, NULL);
}

/* One copy of the code, so that its own share is the same for every caller. */
__attribute__((noinline)) static int measure(void *counter, known_code *code, uint64_t passes,
                                             uint64_t *count) {
    uint64_t before, after;
    TRY(counter_read(counter, &before));
    code(passes);
    TRY(counter_read(counter, &after));
    *count = after - before;
    return 0;
}

static int check_interrupt(struct counter *counter, const struct counter_event *event) {
    uint64_t period = PASSES + event->skid, passes = 2 * period, quiet, interrupted;
    TRY(counter_interrupt_after(counter, 100 * passes));
    TRY(measure(counter, known_taken, 1, &quiet));
    TRY(measure(counter, known_taken, passes, &quiet));
    TRY(counter_interrupt_after(counter, period));
    TRY(measure(counter, known_taken, passes, &interrupted));
    siginfo_t info;
    if (!take_overflow_signal(&info) || !counter_sent(counter, &info))
        return error_set(EDOM, "its overflow sent no signal");
    if (interrupted != quiet)
        return error_set(EDOM, "an overflow changed its count from %" PRIu64 " to %" PRIu64, quiet,
                         interrupted);
    return 0;
}

int counter_test_interrupt(const struct counter_event *event) {
    struct bench bench;
    int status = bench_open(&bench, event);
    if (status == 0)
        status = check_interrupt(bench.counter, event);
    bench_close(&bench);
    return status;
}

int counter_test_speclockmap(void) {
    struct cpu_identity cpu = cpu_identify();
    if (cpu.vendor != CPU_AMD || cpu.family < FIRST_ZEN_FAMILY)
        return 0;
    struct counter_event event;
    counter_event_init(&event, "r825", PERF_TYPE_RAW, SPECULATED_LOCKS_EVENT);
    struct bench bench;
    uint64_t speculated = 0;
    int status = bench_open(&bench, &event);
    if (status == 0)
        status = measure(bench.counter, known_locked, PASSES, &speculated);
    bench_close(&bench);
    if (status == 0 && speculated)
        return error_set(EDOM, "SpecLockMap is on, so branches near a locked instruction can be "
                               "counted twice");
    return status < 0 ? status : 1;
}

static int test_known_counts(const struct counter_event *event, bool *counts_ticks) {
    struct bench bench;
    int status = bench_open(&bench, event);
    if (status == 0)
        status =
            known_code_judge(&(struct branch_meter){measure, bench.counter}, PASSES, counts_ticks);
    bench_close(&bench);
    return status;
}

int counter_self_test(const struct counter_event *event, bool *counts_ticks) {
    *counts_ticks = false;
    int status = test_known_counts(event, counts_ticks);
    if (status == 0)
        status = counter_test_interrupt(event);
    if (status == 0)
        status = counter_test_speclockmap();
    if (status >= 0)
        return 0;
    *counts_ticks = false;
    if (status != -EDOM)
        return status;
    return error_hint(error_prepend(status, "counter %s failed its self-test", event->name),
                      "use --counter soft, or see 'reprise doctor'");
}
