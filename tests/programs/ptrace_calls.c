// Stops a child at its system calls, and changes their numbers, arguments and results.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "tracing.h"

static void make_calls(void) {
    long numbered = syscall(SYS_getppid, 1, 2, 3, 4, 5, 6);
    long written = write(STDOUT_FILENO, "shortened", 9);
    long replaced = syscall(SYS_close, -1);
    long skipped = syscall(SYS_exit_group, 3);
    long emulated = syscall(SYS_exit_group, 4);
    CHECK(numbered == getpid() && written == 5 && replaced == 77 && skipped == 88 &&
          emulated == 99);
    dprintf(STDOUT_FILENO, " %ld\n", numbered);
}

static struct __ptrace_syscall_info info_of(pid_t child, long size) {
    struct __ptrace_syscall_info info;
    CHECK(ptrace(PTRACE_GET_SYSCALL_INFO, child, sizeof info, &info) == size);
    return info;
}

static void change_calls(void) {
    pid_t child = start_tracee(make_calls, PTRACE_O_TRACESYSGOOD);
    CHECK(info_of(child, 24).op == PTRACE_SYSCALL_INFO_NONE);
    GO(PTRACE_SYSCALL, child, 0, CALL_STOP);
    struct __ptrace_syscall_info info = info_of(child, 80);
    struct user_regs_struct registers = registers_of(child);
    CHECK(info.op == PTRACE_SYSCALL_INFO_ENTRY && info.entry.nr == SYS_getppid);
    CHECK(info.entry.args[3] == 4 && info.instruction_pointer == registers.rip);
    CHECK(registers.orig_rax == SYS_getppid && (long)registers.rax == -ENOSYS);
    CHECK(siginfo_of(child).si_code == CALL_STOP);
    SET_REGISTER(child, regs.orig_rax, SYS_getpid);
    GO(PTRACE_SYSCALL, child, 0, CALL_STOP);
    info = info_of(child, 33);
    CHECK(info.op == PTRACE_SYSCALL_INFO_EXIT && info.exit.rval == child && !info.exit.is_error);

    GO(PTRACE_SYSCALL, child, 0, CALL_STOP);
    SET_REGISTER(child, regs.rdx, 5);
    GO(PTRACE_SYSCALL, child, 0, CALL_STOP);

    GO(PTRACE_SYSCALL, child, 0, CALL_STOP);
    GO(PTRACE_SYSCALL, child, 0, CALL_STOP);
    CHECK(info_of(child, 33).exit.rval == -EBADF && registers_of(child).orig_rax == SYS_close);
    SET_REGISTER(child, regs.rax, 77);

    GO(PTRACE_SYSCALL, child, 0, CALL_STOP);
    SET_REGISTER(child, regs.orig_rax, -1);
    GO(PTRACE_SYSCALL, child, 0, CALL_STOP);
    CHECK((long)registers_of(child).rax == -ENOSYS);
    SET_REGISTER(child, regs.rax, 88);

    GO(PTRACE_SYSEMU, child, 0, CALL_STOP);
    SET_REGISTER(child, regs.rax, 99);
    FINISH(child, 0, 0);
}

static void make_filtered_calls(void) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE | 0xbeef),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code}) == 0);
    CHECK(syscall(SYS_getppid) > 0);
    CHECK(syscall(SYS_getppid) == 55);
    CHECK(syscall(SYS_getppid) == 66);
    CHECK_FAILS(syscall(SYS_getppid), ENOSYS);
}

static void follow_filter(void) {
    pid_t child = start_tracee(make_filtered_calls, PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD);
    GO(PTRACE_CONT, child, 0, EVENT(SECCOMP));
    CHECK(message_of(child) == 0xbeef && info_of(child, 84).seccomp.nr == SYS_getppid);
    GO(PTRACE_SYSCALL, child, 0, CALL_STOP);
    CHECK(info_of(child, 33).exit.rval == getpid());
    GO(PTRACE_CONT, child, 0, EVENT(SECCOMP));
    SET_REGISTER(child, regs.orig_rax, -1);
    SET_REGISTER(child, regs.rax, 55);
    GO(PTRACE_CONT, child, 0, EVENT(SECCOMP));
    SET_REGISTER(child, regs.orig_rax, -2);
    SET_REGISTER(child, regs.rax, 66);
    REQUEST(PTRACE_DETACH, child, 0, 0);
    CHECK(wait_status(child) == 0);
}

static void expect_kernel_as_sender(int number, siginfo_t *info, void *context) {
    (void)context;
    _exit(number != SIGUSR1 || info->si_code != SI_KERNEL || info->si_pid != 0);
}

static void await_signal(void) {
    handle(SIGUSR1, expect_kernel_as_sender, 0);
    syscall(SYS_getppid);
    _exit(2);
}

static void send_signal_from_call_stop(void) {
    pid_t child = start_tracee(await_signal, PTRACE_O_TRACESYSGOOD);
    while (registers_of(child).orig_rax != SYS_getppid)
        GO(PTRACE_SYSCALL, child, 0, CALL_STOP);
    GO(PTRACE_CONT, child, SIGUSR1, SIGUSR1);
    CHECK(siginfo_of(child).si_code == SI_KERNEL);
    FINISH(child, SIGUSR1, 0);
}

int main(void) {
    send_signal_from_call_stop();
    change_calls();
    follow_filter();
}
