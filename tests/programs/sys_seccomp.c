// Installs filters that fail, trap and kill for calls, one that allows next to nothing, and strict
// mode.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <time.h>
#include <ucontext.h>

#include "support.h"

#define LOAD_NUMBER BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))
#define ON(number, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1), OTHERWISE(action)
#define OTHERWISE(action) BPF_STMT(BPF_RET | BPF_K, action)
#define INSTALL(...)                                                                               \
    install((struct sock_filter[]){LOAD_NUMBER, __VA_ARGS__},                                      \
            sizeof((struct sock_filter[]){LOAD_NUMBER, __VA_ARGS__}))

static void install(struct sock_filter *filter, size_t size) {
    struct sock_fprog program = {size / sizeof *filter, filter};
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) == 0);
}

static void emulate(int number, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    CHECK(number == SIGSYS && info->si_call_addr == (void *)registers[REG_RIP]);
    registers[REG_RAX] = 1000 + info->si_syscall;
}

static void fail_and_trap(void) {
    handle(SIGSYS, emulate, 0);
    INSTALL(ON(SYS_getppid, SECCOMP_RET_ERRNO | ENOTTY), ON(SYS_mremap, SECCOMP_RET_TRAP),
            ON(SYS_clock_gettime, SECCOMP_RET_TRAP), ON(SYS_getuid, SECCOMP_RET_TRACE),
            OTHERWISE(SECCOMP_RET_ALLOW));
    struct timespec time = {0};
    CHECK_FAILS(syscall(SYS_getppid), ENOTTY);
    CHECK_FAILS(syscall(SYS_getuid), ENOSYS);
    CHECK(syscall(SYS_mremap, map(PAGE, READ_WRITE, MAP_PRIVATE, -1), PAGE, PAGE, 0) ==
          1000 + SYS_mremap);
    CHECK(syscall(SYS_clock_gettime, CLOCK_REALTIME, &time) == 1000 + SYS_clock_gettime &&
          !time.tv_sec);
    /* The vdso has no answer for this clock. */
    CHECK(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time) != 0 && !time.tv_sec);
    execl("/bin/echo", "echo", "an exec keeps the filter", NULL);
    abort();
}

static void allow_little(void) {
    INSTALL(ON(SYS_write, SECCOMP_RET_ALLOW), ON(SYS_mmap, SECCOMP_RET_ALLOW),
            OTHERWISE(SECCOMP_RET_KILL_PROCESS));
    run_new_code();
    CHECK(write(STDOUT_FILENO, "confined\n", 9) == 9);
    syscall(SYS_getpid);
}

static void *be_killed_alone(void *unused) {
    INSTALL(ON(SYS_getppid, SECCOMP_RET_KILL_THREAD), OTHERWISE(SECCOMP_RET_ALLOW));
    syscall(SYS_getppid);
    abort();
    return unused;
}

static void *kill_all(void *unused) {
    allow_little();
    return unused;
}

static void lose_thread_then_all(void) {
    join_thread(start_thread(be_killed_alone, NULL));
    dprintf(STDOUT_FILENO, "%d survives\n", getpid());
    join_thread(start_thread(kill_all, NULL));
}

enum { UNKNOWN_CALL = 999 };

/* The recorder refuses or emulates each of these. */
static void judge_what_never_runs(void) {
    handle(SIGSYS, emulate, 0);
    INSTALL(ON(SYS_ptrace, SECCOMP_RET_TRAP), ON(UNKNOWN_CALL, SECCOMP_RET_TRAP),
            ON(SYS_clone3, SECCOMP_RET_ERRNO | EDOM), ON(SYS_mmap, SECCOMP_RET_ERRNO),
            ON(SYS_sched_setaffinity, SECCOMP_RET_ERRNO | EDOM), ON(SYS_brk, SECCOMP_RET_ERRNO),
            ON(SYS_munmap, SECCOMP_RET_ERRNO), ON(SYS_execve, SECCOMP_RET_ERRNO),
            ON(SYS_getppid, SECCOMP_RET_LOG), OTHERWISE(SECCOMP_RET_ALLOW));
    CHECK(syscall(SYS_ptrace, 0, 0, 0, 0) == 1000 + SYS_ptrace);
    CHECK(syscall(UNKNOWN_CALL) == 1000 + UNKNOWN_CALL);
    CHECK_FAILS(syscall(SYS_clone3, NULL, 0), EDOM);
    CHECK_FAILS(syscall(SYS_sched_setaffinity, 0, 8, &(long){-1}), EDOM);
    CHECK(mmap(NULL, PAGE, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == NULL);
    CHECK(munmap((void *)((uintptr_t)emulate & -PAGE), PAGE) == 0 && syscall(SYS_brk, 0) == 0);
    CHECK(execl("/bin/false", "false", NULL) == 0 && getppid() > 0);
    INSTALL(ON(SYS_clone3, SECCOMP_RET_ERRNO | ERANGE), ON(SYS_ptrace, SECCOMP_RET_ERRNO | ERANGE),
            OTHERWISE(SECCOMP_RET_ALLOW));
    CHECK_FAILS(syscall(SYS_clone3, NULL, 0), ERANGE);
    CHECK(syscall(SYS_ptrace, 0, 0, 0, 0) == 1000 + SYS_ptrace);
}

/* The errno is ((argument * 3 + 4) << 1) ^ 1, by way of each register and a word of memory. */
static void calculate(void) {
    INSTALL(
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 1, 0), OTHERWISE(SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_STMT(BPF_ALU | BPF_MUL | BPF_K, 3), BPF_STMT(BPF_ST, 5), BPF_STMT(BPF_LD | BPF_IMM, 4),
        BPF_STMT(BPF_MISC | BPF_TAX, 0), BPF_STMT(BPF_LD | BPF_MEM, 5),
        BPF_STMT(BPF_ALU | BPF_ADD | BPF_X, 0), BPF_STMT(BPF_ALU | BPF_LSH | BPF_K, 1),
        BPF_STMT(BPF_ALU | BPF_XOR | BPF_K, 1), BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, 100, 1, 0),
        BPF_STMT(BPF_ALU | BPF_OR | BPF_K, SECCOMP_RET_ERRNO), BPF_STMT(BPF_RET | BPF_A, 0));
    CHECK_FAILS(syscall(SYS_userfaultfd, 2), 21);
    dprintf(STDOUT_FILENO, "calculated\n");
    syscall(SYS_userfaultfd, 50);
}

/* The recorder changes the arguments of one, restarts another, and has taken the vdso away. */
static void see_only_own_calls(void) {
    static struct rlimit limit;
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0 && signal(SIGALRM, SIG_IGN) != SIG_ERR);
    INSTALL(ON(SYS_restart_syscall, SECCOMP_RET_KILL_PROCESS),
            ON(SYS_time, SECCOMP_RET_KILL_PROCESS),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_setrlimit, 0, 3),
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)(uintptr_t)&limit, 1, 0),
            OTHERWISE(SECCOMP_RET_KILL_PROCESS), OTHERWISE(SECCOMP_RET_ALLOW));
    CHECK(syscall(SYS_setrlimit, RLIMIT_NOFILE, &limit) == 0 && time(NULL) > 0);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
    CHECK(usleep(20000) == 0);
}

static void *filter_all_threads(void *unused) {
    struct sock_filter filter[] = {LOAD_NUMBER, ON(SYS_rseq, SECCOMP_RET_KILL_PROCESS),
                                   OTHERWISE(SECCOMP_RET_ALLOW)};
    struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) == 0);
    return unused;
}

static void be_filtered_by_another(void) {
    join_thread(start_thread(filter_all_threads, NULL));
    syscall(SYS_rseq, NULL, 0, 0, 0);
}

static void *be_strict(void *unused) {
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
    CHECK(write(STDOUT_FILENO, "strict\n", 7) == 7);
    syscall(SYS_getpid);
    syscall(SYS_exit, 1);
    return unused;
}

static void lose_strict_threads(void) {
    join_thread(start_thread(be_strict, NULL));
    be_strict(NULL);
}

int main(void) {
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    run_in_child(fail_and_trap);
    CHECK(WTERMSIG(wait_status(start_child(allow_little))) == SIGSYS);
    CHECK(WTERMSIG(wait_status(start_child(lose_thread_then_all))) == SIGSYS);
    run_in_child(judge_what_never_runs);
    CHECK(WTERMSIG(wait_status(start_child(calculate))) == SIGSYS);
    run_in_child(see_only_own_calls);
    CHECK(WTERMSIG(wait_status(start_child(be_filtered_by_another))) == SIGSYS);
    if (prctl(PR_GET_SECCOMP) == SECCOMP_MODE_DISABLED)
        CHECK(wait_status(start_child(lose_strict_threads)) == SIGKILL);
}
