/* The checked read and the self-test, on a breakpoint event: a real perf event that needs no PMU.
 * scripts/pmu-lab covers eviction. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <Zydis/Zydis.h>
#include <cmocka.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>
#include <x86intrin.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/kernel_file.h"
#include "counter/counter.h"
#include "counter/pmu.h"
#include "counter/self_test.h"
#include "counter/x86/known_code.h"

static struct counter_event branch;
static struct counter *counter;
static int counter_fd;

static void assert_message_has(const char *part) {
    if (!strstr(error_message(), part))
        fail_msg("'%s' lacks '%s'", error_message(), part);
}

static int lowest_free_fd(void) {
    AUTO_CLOSE int fd = open("/", O_PATH);
    return fd;
}

static void open_on(pid_t tid) {
    counter_fd = lowest_free_fd();
    if (counter_open(&branch, tid, &counter) == 0)
        return;
    print_message("%s\n", error_message());
    skip();
}

static int close_counter(void **state) {
    counter_close(counter);
    counter = NULL;
    return 0;
}

static uint64_t count_now(void) {
    uint64_t count = 0;
    if (counter_read(counter, &count) < 0)
        fail_msg("%s", error_message());
    return count;
}

static void assert_lost(const char *evidence) {
    uint64_t count;
    for (int attempt = 0; attempt < 2; attempt++) {
        assert_int_equal(counter_read(counter, &count), -EIO);
        assert_message_has(branch.name);
        assert_message_has(evidence);
        assert_message_has("likely cause");
        assert_message_has("next step");
    }
}

static pid_t start_stopped_loop(uint64_t passes) {
    pid_t pid = fork();
    if (pid == 0) {
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        raise(SIGSTOP);
        known_taken(passes);
        execl("/bin/true", "true", NULL);
    }
    waitpid(pid, NULL, 0);
    ptrace(PTRACE_SETOPTIONS, pid, NULL, PTRACE_O_EXITKILL);
    return pid;
}

static int resume(pid_t pid) {
    int status;
    ptrace(PTRACE_CONT, pid, NULL, NULL);
    waitpid(pid, &status, 0);
    return WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
}

static void interrupts_land_on_the_count_asked_for(void **state) {
    pid_t pid = start_stopped_loop(350);
    open_on(pid);
    uint64_t expected = 0;
    for (uint64_t period = 1; period <= 100; period *= 10) {
        assert_int_equal(counter_interrupt_after(counter, period), 0);
        assert_int_equal(resume(pid), COUNTER_SIGNAL);
        assert_int_equal(count_now(), expected += period);
        siginfo_t info;
        ptrace(PTRACE_GETSIGINFO, pid, NULL, &info);
        assert_true(counter_sent(counter, &info));
        info.si_code = SI_USER;
        assert_false(counter_sent(counter, &info));
    }
    assert_int_equal(counter_interrupt_after(counter, 0), 0);
    assert_int_equal(resume(pid), SIGTRAP);
    assert_int_equal(counter_follow_exec(counter, pid), 0);
    assert_int_equal(resume(pid), 0);
    assert_int_equal(count_now(), 350);
}

static void an_empty_read_is_a_loss(void **state) {
    open_on(gettid());
    AUTO_CLOSE int null = open("/dev/null", O_RDONLY);
    dup2(null, counter_fd);
    assert_lost("read returned 0 bytes");
}

/* It then reads in full with equal times, as after an eviction that ENABLE or an exit has hidden.
 */
static void a_gap_that_the_times_hide_is_a_loss(void **state) {
    pid_t pid = start_stopped_loop(50);
    open_on(pid);
    ioctl(counter_fd, PERF_EVENT_IOC_DISABLE, 0);
    assert_int_equal(resume(pid), SIGTRAP);
    ioctl(counter_fd, PERF_EVENT_IOC_ENABLE, 0);
    assert_int_equal(resume(pid), 0);
    assert_lost("it was off for");
}

static void unequal_times_are_a_loss(void **state) {
    open_on(gettid());
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    const uint64_t reading[] = {1, INT64_MAX, 5, 0};
    assert_int_equal(write(ends[1], reading, sizeof reading), sizeof reading);
    dup2(ends[0], counter_fd);
    close(ends[0]);
    close(ends[1]);
    assert_lost("counted for only 5 of");
}

static void a_group_is_whole_or_absent(void **state) {
    open_on(gettid());
    close_counter(NULL);
    struct counter_event events[] = {branch, branch, branch, branch, branch};
    assert_int_equal(counter_open_group(events, 5, gettid(), &counter), -ENOSPC);
    assert_message_has("debug registers");
    assert_int_equal(lowest_free_fd(), counter_fd);

    pid_t pid = start_stopped_loop(20);
    assert_int_equal(counter_event_parse("task-clock", &events[0]), 0);
    assert_int_equal(counter_open_group(events, 3, pid, &counter), 0);
    while (resume(pid)) {
    }
    uint64_t counts[3];
    assert_int_equal(counter_read(counter, counts), 0);
    assert_true(counts[0] > 0 && counts[1] == 20 && counts[2] == 20);
    close_counter(NULL);
    assert_int_equal(counter_open(&branch, pid, &counter), -ESRCH);
}

static void the_self_test_sees_through_a_wrong_event(void **state) {
    open_on(gettid());
    close_counter(NULL);
    assert_int_equal(counter_test_interrupt(&branch), 0);
    bool counts_ticks = true;
    assert_int_equal(counter_self_test(&branch, &counts_ticks), -EDOM);
    assert_message_has("counted 0 for a loop of branches that are not taken that has 1500");
    assert_false(counts_ticks);
}

/* A model PMU, which single-steps this process and counts the instructions of some kinds. */
static enum { EXACT, ALSO_CALLS, ERRATIC_ON_REP } model;
static volatile uint64_t model_count;

static void count_step(int number, siginfo_t *info, void *context) {
    const uint8_t *pc = (void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    ZydisDecoder decoder;
    ZydisDecodedInstruction next;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderDecodeInstruction(&decoder, NULL, pc, ZYDIS_MAX_INSTRUCTION_LENGTH, &next);
    model_count += next.meta.category == ZYDIS_CATEGORY_COND_BR;
    model_count += model == ALSO_CALLS && next.meta.category == ZYDIS_CATEGORY_CALL;
    static uint64_t noise;
    if (model == ERRATIC_ON_REP && next.attributes & ZYDIS_ATTRIB_HAS_REP)
        model_count += noise++;
}

static int measure_by_stepping(void *context, known_code *code, uint64_t passes, uint64_t *count) {
    enum { TRAP_FLAG = 0x100 };
    model_count = 0;
    __writeeflags(__readeflags() | TRAP_FLAG);
    code(passes);
    __writeeflags(__readeflags() & ~TRAP_FLAG);
    *count = model_count;
    return 0;
}

static void the_known_counts_are_right(void **state) {
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = count_step, .sa_flags = SA_SIGINFO},
              NULL);
    const struct branch_meter meter = {measure_by_stepping};
    bool counts_ticks;
    model = EXACT;
    assert_int_equal(known_code_judge(&meter, 10, &counts_ticks), 0);
    assert_true(counts_ticks);
    model = ALSO_CALLS;
    assert_int_equal(known_code_judge(&meter, 10, &counts_ticks), 0);
    assert_false(counts_ticks);
    model = ERRATIC_ON_REP;
    assert_int_equal(known_code_judge(&meter, 10, &counts_ticks), -EDOM);
    assert_message_has("for one loop of rep instructions");
}

static void a_pmu_that_passes_counts_a_child_exactly(void **state) {
    cpu_set_t here = {0};
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here);
    struct counter_event event;
    bool counts_ticks;
    if (counter_event_for_branches(&event) < 0 || counter_self_test(&event, &counts_ticks) < 0) {
        print_message("%s\n", error_message());
        skip();
    }
    uint64_t counts[2];
    for (int i = 0; i < 2; i++) {
        pid_t pid = start_stopped_loop(1 + i * 1000000);
        assert_int_equal(counter_open(&event, pid, &counter), 0);
        assert_int_equal(resume(pid), SIGTRAP);
        counts[i] = count_now();
        close_counter(NULL);
        resume(pid);
    }
    assert_int_equal(counts[1] - counts[0], 1000000);
}

/* Clocks have a ring buffer, as hardware events do. Returns an exit status. */
static int arm_more_than_can_be_locked(void) {
    enum { RING_KIB = 12, NOBODY = 65534, SKIP = 77 };
    long free_kib = 0;
    kernel_file_number("/proc/sys/kernel/perf_event_mlock_kb", &free_kib);
    size_t count = free_kib * sysconf(_SC_NPROCESSORS_ONLN) / RING_KIB + 10;
    struct rlimit descriptors;
    getrlimit(RLIMIT_NOFILE, &descriptors);
    descriptors.rlim_cur = descriptors.rlim_max;
    struct counter_event clock;
    if (setrlimit(RLIMIT_NOFILE, &descriptors) != 0 || descriptors.rlim_max < 3 * count ||
        setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){64 << 10, 64 << 10}) != 0 ||
        (geteuid() == 0 && setuid(NOBODY) != 0) || counter_event_parse("task-clock", &clock) < 0)
        return SKIP;
    struct counter **counters = alloc_zeroed(count * sizeof(void *));
    for (size_t i = 0; i < count; i++)
        if (counter_open(&clock, 0, &counters[i]) < 0)
            return SKIP;
    uint64_t elapsed;
    for (size_t i = 0; i < 2 * count; i++)
        if (counter_interrupt_after(counters[i % count], 1ULL << 50) < 0 ||
            counter_read(counters[(i + 1) % count], &elapsed) < 0) {
            fprintf(stderr, "%s\n", error_message());
            return 1;
        }
    return 0;
}

static void counters_take_turns_with_locked_memory(void **state) {
    int status;
    pid_t pid = fork();
    if (pid == 0)
        _exit(arm_more_than_can_be_locked());
    assert_int_equal(waitpid(pid, &status, 0), pid);
    if (status == W_EXITCODE(77, 0)) {
        print_message("an ordinary user cannot open that many perf events here\n");
        skip();
    }
    assert_int_equal(status, 0);
}

static void cpus_narrow_to_one_type_of_core(void **state) {
    cpu_set_t cpus = {0};
    for (int cpu = 1; cpu < 12; cpu++)
        CPU_SET(cpu, &cpus);
    pmu_narrow(&(struct pmu){.name = "cpu_core", .cpus = "0-3,8"}, &cpus);
    assert_int_equal(CPU_COUNT(&cpus), 4);
    assert_true(CPU_ISSET(1, &cpus) && CPU_ISSET(3, &cpus) && CPU_ISSET(8, &cpus));
}

#define TEST(name) cmocka_unit_test_teardown(name, close_counter)

int main(void) {
    AUTO_FREE char *name = alloc_printf("mem:%p:x", (const void *)known_taken_branch);
    if (counter_event_parse(name, &branch) < 0)
        return 1;
    const struct CMUnitTest tests[] = {
        TEST(interrupts_land_on_the_count_asked_for),
        TEST(an_empty_read_is_a_loss),
        TEST(a_gap_that_the_times_hide_is_a_loss),
        TEST(unequal_times_are_a_loss),
        TEST(a_group_is_whole_or_absent),
        TEST(the_self_test_sees_through_a_wrong_event),
        TEST(counters_take_turns_with_locked_memory),
        TEST(cpus_narrow_to_one_type_of_core),
        TEST(the_known_counts_are_right),
        TEST(a_pmu_that_passes_counts_a_child_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
