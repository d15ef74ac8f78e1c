/* Starts a debugger, and serves it until it ends. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/log.h"
#include "gdb/debuggers.h"
#include "gdb/listener.h"
#include "gdb/server.h"
#include "tracee/gate_program.h"

struct child {
    const struct debugger *debugger;
    struct launch launch;
    struct gate gate; /* For its search of $PATH. */
    const char *const *arguments;
    pid_t pid;
    int start[2]; /* A byte in this pipe lets it start. */
    bool has_connected;
};

static int explain_missing(const struct child *child) {
    return error_fallback_hint(-ENOENT, "\n%s", child->debugger->install_hint);
}

/* It is forked before the replay has changed our CPU affinity and signals. */
__attribute__((noreturn)) static void become_debugger(struct child *child) {
    const struct launch *launch = &child->launch;
    char byte;
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    close(child->start[1]);
    if (read(child->start[0], &byte, 1) != 1)
        _exit(EXIT_REPRISE_FAILED);
    const int inherited[] = {launch->script, launch->socket_path, launch->output[0]};
    for (size_t i = 0; i < ARRAY_LENGTH(inherited); i++)
        fcntl(inherited[i], F_SETFD, 0);
    word_list words = {0};
    vec_push(&words, child->gate.plan->path);
    child->debugger->put_words(launch, &words);
    for (const char *const *argument = child->arguments; *argument; argument++)
        vec_push(&words, *argument);
    vec_push(&words, NULL);
    execv(child->gate.program, (char *const *)words.items);
    gate_program_explain(&child->gate, errno);
    explain_missing(child);
    log_message("%s", error_message());
    _exit(EXIT_REPRISE_FAILED);
}

static void remove_stand_in(struct launch *launch) {
    if (!launch->stand_in)
        return;
    unlink(launch->stand_in);
    rmdir(dirname(launch->stand_in));
    free(launch->stand_in);
    launch->stand_in = NULL;
}

static int serve_connections(struct target *target, struct child *child, int ending) {
    struct launch *launch = &child->launch;
    for (bool has_refused = false; await_input(launch->listener, ending);) {
        AUTO_CLOSE int fd = -1;
        TRY(listener_accept(launch->listener, &fd));
        if (fd < 0 || (launch->port && !listener_admits(fd, &has_refused)))
            continue;
        remove_stand_in(launch);
        child->has_connected = true;
        server_run(target, fd);
    }
    return 0;
}

/* Meanwhile what we and the program print goes into the pipe. */
static int serve_with_output(struct target *target, struct child *child, int ending, int pipe) {
    AUTO_CLOSE int own_errors = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    dup2(pipe, STDOUT_FILENO);
    dup2(pipe, STDERR_FILENO);
    int status = serve_connections(target, child, ending);
    dup2(own_errors, STDERR_FILENO);
    return status;
}

static int serve_child(struct target *target, struct child *child) {
    struct launch *launch = &child->launch;
    AUTO_CLOSE int ending = (int)syscall(SYS_pidfd_open, child->pid, 0);
    if (ending < 0)
        return error_from_errno("cannot watch the debugger's process");
    byte_buffer script = {0};
    child->debugger->write_script(launch, target, &script);
    TRY(files_fill(launch->script, &script));
    /* The terminal's keys are for the debugger. A front end may send SIGINT to us alone. */
    server_catch_interrupts();
    signal(SIGQUIT, SIG_IGN);
    if (write(child->start[1], "", 1) != 1)
        return error_from_errno("cannot start the debugger");
    if (launch->output[0] < 0)
        return serve_connections(target, child, ending);
    signal(SIGPIPE, SIG_IGN); /* With no reader left, a write must neither wait nor end us. */
    close(launch->output[0]);
    launch->output[0] = -1;
    return serve_with_output(target, child, ending, launch->output[1]);
}

static int run_child(struct child *child) {
    TRY(child->launch.script = files_in_memory("", 0));
    TRY(child->debugger->prepare(&child->launch));
    child->pid = pipe2(child->start, O_CLOEXEC) == 0 ? fork() : -1;
    if (child->pid < 0)
        return error_from_errno("cannot start the debugger");
    if (child->pid == 0)
        become_debugger(child);

    struct target target;
    int status = target_open(&target, child->launch.options), ending = 0;
    if (status == 0)
        status = serve_child(&target, child);
    close(child->start[0]);
    close(child->start[1]);
    if (status < 0)
        kill(child->pid, SIGKILL);
    while (waitpid(child->pid, &ending, 0) < 0 && errno == EINTR)
        continue;
    target_close(&target);
    TRY(status);
    if (WIFSIGNALED(ending))
        return 128 + WTERMSIG(ending);
    if (ending && WEXITSTATUS(ending) != EXIT_REPRISE_FAILED && !child->has_connected &&
        child->debugger->explain_failure)
        TRY(child->debugger->explain_failure());
    return WEXITSTATUS(ending);
}

int debug_with_debugger(const struct debug_options *options, const struct debugger *debugger,
                        const char *program, const char *const *arguments) {
    struct child child = {
        .debugger = debugger,
        .launch = {options, .listener = -1, .socket_path = -1, .script = -1, .output = {-1, -1}},
        .gate.plan = &(struct gate_plan){.path = program},
        .arguments = arguments,
    };
    if (gate_program_find(&child.gate) < 0)
        return explain_missing(&child);
    int status = run_child(&child);
    struct launch *launch = &child.launch;
    remove_stand_in(launch);
    const int held[] = {launch->listener, launch->socket_path, launch->script, launch->output[0],
                        launch->output[1]};
    for (size_t i = 0; i < ARRAY_LENGTH(held); i++)
        release_descriptor(&held[i]);
    return status;
}
