// Follows forks, threads, execs and exits, also in a pid namespace.
#include "tracing.h"

static char *program;

static void *exec_again(void *unused) {
    execl(program, program, "again", NULL);
    return unused;
}

static void *do_nothing(void *unused) {
    return unused;
}

static void multiply(void) {
    mask_signal(SIG_BLOCK, SIGCHLD);
    if (fork() == 0)
        _exit(3);
    CHECK(wait(NULL) > 0);
    if (vfork() == 0) // NOLINT(clang-analyzer-security.insecureAPI.vfork)
        _exit(4);
    CHECK(wait(NULL) > 0);
    join_thread(start_thread(do_nothing, NULL));
    start_thread(exec_again, NULL);
    for (;;)
        pause();
}

static pid_t meet_newcomer(pid_t parent) {
    pid_t child = (pid_t)message_of(parent);
    EXPECT_STOP(child, SIGSTOP);
    CHECK(registers_of(child).rax == 0);
    return child;
}

static void see_out(pid_t id, int status) {
    GO(PTRACE_CONT, id, 0, EVENT(EXIT));
    CHECK(message_of(id) == status);
    FINISH(id, 0, status);
}

static void follow_everything(void) {
    pid_t child =
        start_tracee(multiply, PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEVFORKDONE |
                                   PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT);
    GO(PTRACE_CONT, child, 0, EVENT(FORK));
    see_out(meet_newcomer(child), W_EXITCODE(3, 0));
    GO(PTRACE_CONT, child, 0, EVENT(VFORK));
    pid_t borrower = meet_newcomer(child);
    REQUEST(PTRACE_CONT, child, 0, 0);
    see_out(borrower, W_EXITCODE(4, 0));
    EXPECT_STOP(child, EVENT(VFORK_DONE));
    CHECK(message_of(child) == borrower);
    GO(PTRACE_CONT, child, 0, EVENT(CLONE));
    see_out(meet_newcomer(child), 0);

    GO(PTRACE_CONT, child, 0, EVENT(CLONE));
    pid_t thread = meet_newcomer(child);
    REQUEST(PTRACE_CONT, child, 0, 0);
    REQUEST(PTRACE_CONT, thread, 0, 0);
    EXPECT_STOP(child, EVENT(EXIT));
    GO(PTRACE_CONT, child, 0, EVENT(EXEC));
    CHECK(message_of(child) == thread && registers_of(child).orig_rax == SYS_execve);
    see_out(child, W_EXITCODE(5, 0));
    CHECK_FAILS(waitpid(-1, NULL, __WALL), ECHILD);
    printf("%d\n", thread);
}

static void exec_plainly(void) {
    exec_again(NULL);
}

static void follow_in_namespace(void) {
    enter_namespaces(CLONE_NEWPID);
    run_in_child(follow_everything);
}

int main(int count, char **arguments) {
    if (count > 1)
        return 5;
    program = arguments[0];
    follow_everything();
    pid_t child = start_tracee(exec_plainly, PTRACE_O_TRACEEXIT);
    GO(PTRACE_CONT, child, 0, SIGTRAP);
    CHECK(siginfo_of(child).si_code == SI_USER);
    kill(child, SIGKILL);
    EXPECT_STOP(child, EVENT(EXIT));
    FINISH(child, 0, SIGKILL);
    run_in_child(follow_in_namespace);
}
