// Installs filters that fail, trap and kill for calls, and one that allows next to nothing.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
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

int main(void) {
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    run_in_child(fail_and_trap);
    CHECK(WTERMSIG(wait_status(start_child(allow_little))) == SIGSYS);
    CHECK(WTERMSIG(wait_status(start_child(lose_thread_then_all))) == SIGSYS);
}
