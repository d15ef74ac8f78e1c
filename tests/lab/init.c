/* The lab's only program: the first process, the workloads, and the rival for the PMU. */
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/log.h"
#include "lab.h"

enum { EXPERIMENT_TIMEOUT_S = 10 };

void lab_fail(const char *file, int line, const char *condition) {
    printf("%s:%d: not true: %s\nerrno was: %m\nthe last message was: %s\n", file, line, condition,
           error_message());
    exit(1);
}

bool message_has(const char *format, ...) {
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return strstr(error_message(), text) != NULL;
}

struct counter_event instructions_event(void) {
    struct counter_event event;
    counter_event_init(&event, "r8", PERF_TYPE_RAW, RETIRED_INSTRUCTIONS);
    return event;
}

void spin(uint64_t instructions) {
    uint64_t passes = instructions / 2 + 1;
    __asm__ volatile("1: subs %0, %0, #1; b.ne 1b" : "+r"(passes) : : "cc");
}

static int hold_counters(int count, enum rival_kind kind) {
    struct perf_event_attr attr = instructions_event().attr;
    attr.pinned = (kind & PINNED) != 0;
    int target = kind & ON_CGROUP ? open(CGROUP, O_RDONLY) : -1;
    for (int i = 0; i < count; i++)
        CHECK(syscall(SYS_perf_event_open, &attr, target, 0, -1,
                      kind & ON_CGROUP ? PERF_FLAG_PID_CGROUP : 0) >= 0);
    raise(SIGSTOP);
    return 0;
}

pid_t rival_start(int count, enum rival_kind kind) {
    pid_t rival = fork();
    if (rival == 0)
        execl("/init", "rival", "hold", (char[]){'0' + count, 0}, (char[]){'0' + kind, 0}, NULL);
    int status;
    CHECK(waitpid(rival, &status, WUNTRACED) == rival && WIFSTOPPED(status));
    return rival;
}

void rival_stop(pid_t rival) {
    kill(rival, SIGKILL);
    CHECK(waitpid(rival, NULL, 0) == rival);
}

static void write_setting(const char *path, const char *text) {
    AUTO_CLOSE int fd = open(path, O_WRONLY);
    CHECK(write(fd, text, strlen(text)) > 0);
}

void join_cgroup(void) {
    write_setting(CGROUP "/cgroup.procs", "0");
}

/* QEMU notices an overflow only when the CPU enters the kernel, so this goes there often. */
static int spin_with_calls(void) {
    for (int i = 0; i < CALLING_INSTRUCTIONS / 100; i++) {
        spin(100);
        getppid();
    }
    return 0;
}

/* Three children that each spin, the last of them an orphan by then. */
static int run_family(uint64_t instructions) {
    for (int i = 0; i < 3; i++) {
        if (fork() == 0) {
            spin(instructions);
            _exit(0);
        }
        if (i < 2)
            wait(NULL);
    }
    return 0;
}

static int evict_self_and_finish(void) {
    rival_start(PMU_COUNTERS, PINNED);
    spin(1000);
    sleep(3);
    return mkdir("/finished", 0700);
}

static int run_role(char **argv) {
    if (strcmp(argv[1], "hold") == 0)
        return hold_counters(argv[2][0] - '0', argv[3][0] - '0');
    if (strcmp(argv[1], "evict") == 0)
        return evict_self_and_finish();
    if (strcmp(argv[1], "calls") == 0)
        return spin_with_calls();
    uint64_t instructions = (uint64_t)(argv[1][strlen(argv[1]) - 1] - '0') * SPIN_INSTRUCTIONS;
    if (argv[1][0] == 'f')
        return run_family(instructions);
    spin(instructions);
    return 0;
}

static bool passes(const struct experiment *experiment) {
    pid_t pid = fork();
    if (pid == 0) {
        if (!getenv("LAB_VERBOSE"))
            CHECK(freopen("/messages", "w", stderr));
        experiment->run();
        if (*error_message())
            log_message("%s", error_message());
        exit(0);
    }
    alarm(EXPERIMENT_TIMEOUT_S);
    int status = -1;
    waitpid(pid, &status, 0);
    alarm(0);
    kill(-1, SIGKILL); /* All of this machine's processes are the experiment's. */
    while (wait(NULL) > 0) {
    }
    printf("%-6s %s\n", status == 0 ? "ok" : "FAILED", experiment->name);
    return status == 0;
}

static void interrupt_wait(int signal) {
    (void)signal;
}

int main(int argc, char **argv) {
    if (getpid() != 1)
        return argc > 1 ? run_role(argv) : 2;
    setvbuf(stdout, NULL, _IONBF, 0);
    CHECK(mkdir("/proc", 0755) == 0 && mount("proc", "/proc", "proc", 0, NULL) == 0);
    CHECK(mkdir("/sys", 0755) == 0 && mount("sysfs", "/sys", "sysfs", 0, NULL) == 0);
    CHECK(mount("cgroup2", "/sys/fs/cgroup", "cgroup2", 0, NULL) == 0);
    /* Child cgroups take perf events only once some controller has been passed down. */
    write_setting("/sys/fs/cgroup/cgroup.subtree_control", "+pids");
    CHECK(mkdir(CGROUP, 0755) == 0);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt_wait}, NULL);

    const struct experiment *const lists[] = {counter_experiments, stat_experiments};
    bool passed = true;
    for (size_t i = 0; i < ARRAY_LENGTH(lists); i++)
        for (const struct experiment *experiment = lists[i]; experiment->name; experiment++)
            passed &= passes(experiment);
    puts(passed ? "pmu-lab: passed" : "pmu-lab: FAILED");
    return reboot(RB_POWER_OFF);
}
