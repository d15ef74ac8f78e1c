#include "tracee/gate.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/allowance.h"
#include "base/error.h"
#include "base/failpoint.h"
#include "tracee/gate_program.h"
#include "tracee/seize.h"

/* What the child leaves in the ready pipe when it cannot start the program. */
struct child_failure {
    size_t step; /* The plan's step_count stands for exec. */
    int code;
};

/* The supervisor's handlers must not run in the child. Ignored signals stay so, as across exec. */
static void drop_signal_handlers(void) {
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_IGN &&
            action.sa_handler != SIG_DFL)
            sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    }
}

static struct child_failure start_program(const struct gate *gate) {
    const struct gate_plan *plan = gate->plan;
    allowance_hand_back();
    for (size_t i = 0; i < plan->step_count; i++) {
        int status = plan->steps[i].run(plan->context);
        if (status < 0)
            return (struct child_failure){i, -status};
    }
    failpoint("gate_child_exec");
    execv(gate->program, plan->argv);
    return (struct child_failure){plan->step_count, errno};
}

/* Starts with every signal blocked. Until the seize, the end of the release pipe tells the child
 * that the supervisor has died; after it, PTRACE_O_EXITKILL does. */
static _Noreturn void run_child(const struct gate *gate, int ready_writer, const sigset_t *mask) {
    close(gate->ready_fd);
    close(gate->release_fd);
    drop_signal_handlers();
    char byte = 0;
    failpoint("gate_child_ready");
    if (write(ready_writer, &byte, 1) != 1)
        _exit(EXIT_REPRISE_FAILED);
    failpoint("gate_child_wait");
    if (TEMP_FAILURE_RETRY(read(gate->release_reader_fd, &byte, 1)) != 1)
        _exit(EXIT_REPRISE_FAILED);
    sigprocmask(SIG_SETMASK, mask, NULL);
    struct child_failure failure = start_program(gate);
    (void)!write(ready_writer, &failure, sizeof failure);
    _exit(EXIT_REPRISE_FAILED);
}

/* Keeps clear of closed standard descriptors, where a message could pass for the release. */
static int open_pipe(int *reader, int *writer) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_from_errno("cannot make a pipe");
    AUTO_CLOSE int low_reader = ends[0];
    AUTO_CLOSE int low_writer = ends[1];
    *reader = fcntl(low_reader, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    *writer = fcntl(low_writer, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    return *reader < 0 || *writer < 0 ? error_from_errno("cannot make a pipe") : 0;
}

static void close_pipes(struct gate *gate) {
    release_descriptor(&gate->ready_fd);
    release_descriptor(&gate->release_fd);
    release_descriptor(&gate->release_reader_fd);
    gate->ready_fd = gate->release_fd = gate->release_reader_fd = -1;
}

static int fork_child(struct gate *gate) {
    AUTO_CLOSE int ready_writer = -1;
    TRY(open_pipe(&gate->ready_fd, &ready_writer));
    TRY(open_pipe(&gate->release_reader_fd, &gate->release_fd));
    sigset_t all, mask;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &mask);
    gate->pid = fork();
    if (gate->pid == 0)
        run_child(gate, ready_writer, &mask);
    int status = gate->pid < 0 ? error_from_errno("cannot fork") : 0;
    sigprocmask(SIG_SETMASK, &mask, NULL);
    return status;
}

static int explain_death(struct gate *gate, int wait_status) {
    const struct gate_plan *plan = gate->plan;
    gate->pid = -1;
    if (WIFSIGNALED(wait_status))
        return error_set(EINTR, "'%s' was ended before it started, by signal %d (%s)", plan->path,
                         WTERMSIG(wait_status), strsignal(WTERMSIG(wait_status)));
    struct child_failure failure;
    if (TEMP_FAILURE_RETRY(read(gate->ready_fd, &failure, sizeof failure)) != sizeof failure)
        return error_set(ECHILD, "'%s' exited before it started, with status %d", plan->path,
                         WEXITSTATUS(wait_status));
    if (failure.step == plan->step_count)
        return gate_program_explain(gate, failure.code);
    return error_set(failure.code, "cannot start '%s': the step \"%s\" failed: %s", plan->path,
                     plan->steps[failure.step].name, strerror(failure.code));
}

/* Waits for one kind of ptrace event, passing signals on and honouring job control. */
static int wait_for_event(struct gate *gate, int wanted) {
    for (;;) {
        int status;
        if (TEMP_FAILURE_RETRY(waitpid(gate->pid, &status, __WALL)) < 0)
            return error_from_errno("cannot wait for '%s'", gate->plan->path);
        if (!WIFSTOPPED(status))
            return explain_death(gate, status);
        int event = status >> 16;
        if (event == wanted)
            return 0;
        bool in_group_stop = event == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP;
        ptrace(in_group_stop ? PTRACE_LISTEN : PTRACE_CONT, gate->pid, NULL,
               event ? 0L : (long)WSTOPSIG(status));
    }
}

static int prepare_child(struct gate *gate) {
    TRY(gate_program_find(gate));
    TRY(fork_child(gate));
    char byte;
    failpoint("gate_parent_wait");
    if (TEMP_FAILURE_RETRY(read(gate->ready_fd, &byte, 1)) != 1)
        return error_set(ECHILD, "'%s' was killed before it started", gate->plan->path);
    failpoint("gate_parent_seize");
    TRY(seize_thread(gate->pid,
                     gate->plan->ptrace_options | PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL));
    ptrace(PTRACE_INTERRUPT, gate->pid, NULL, NULL);
    return wait_for_event(gate, PTRACE_EVENT_STOP);
}

int gate_open(struct gate *gate, const struct gate_plan *plan) {
    *gate = (struct gate){.pid = -1,
                          .ready_fd = -1,
                          .release_fd = -1,
                          .release_reader_fd = -1,
                          .plan = plan,
                          .exit_status = EXIT_REPRISE_FAILED};
    int status = prepare_child(gate);
    if (status < 0)
        gate_abandon(gate);
    return status;
}

static int let_child_through(struct gate *gate) {
    failpoint("gate_parent_release");
    if (write(gate->release_fd, "", 1) != 1)
        return error_from_errno("cannot release '%s'", gate->plan->path);
    /* The new interrupt shows whether the child is in a group stop, which must then go on. */
    ptrace(PTRACE_INTERRUPT, gate->pid, NULL, NULL);
    ptrace(PTRACE_CONT, gate->pid, NULL, NULL);
    failpoint("gate_parent_exec");
    return wait_for_event(gate, PTRACE_EVENT_EXEC);
}

int gate_release(struct gate *gate) {
    int status = let_child_through(gate);
    if (status < 0)
        gate_abandon(gate);
    close_pipes(gate);
    return status;
}

void gate_abandon(struct gate *gate) {
    close_pipes(gate);
    if (gate->pid <= 0)
        return;
    kill(gate->pid, SIGKILL);
    int status;
    while (TEMP_FAILURE_RETRY(waitpid(gate->pid, &status, __WALL)) > 0 && WIFSTOPPED(status))
        ptrace(PTRACE_CONT, gate->pid, NULL, NULL);
    gate->pid = -1;
}
