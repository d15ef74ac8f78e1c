/* gate.h: starts a program so that none of its instructions runs untraced or uncounted.
 * The child says "ready" on one pipe and blocks on another. Between gate_open and gate_release the
 * parent has it seized and stopped, and opens its counters. The child execs with the caller's
 * signal mask, ignored signals and descriptors, and the limits that reprise was started with. It
 * dies if the calling thread does. Nothing here depends on the architecture. */
#pragma once

#include <limits.h>
#include <stddef.h>
#include <sys/types.h>

/* Set-up that the child does after its release and before exec. Returns 0 or a negative errno.
 * The parent may have had other threads, so a step must be async-signal-safe. */
struct gate_step {
    const char *name;
    int (*run)(void *context);
};

struct gate_plan {
    const char *path; /* Looked up like execvp's, except that a file of unknown form is refused. */
    char *const *argv;
    const struct gate_step *steps;
    size_t step_count;
    void *context;
    unsigned long ptrace_options; /* Added to PTRACE_O_TRACEEXEC and PTRACE_O_EXITKILL. */
};

struct gate {
    pid_t pid;
    int ready_fd, release_fd;
    const struct gate_plan *plan;
    int exit_status;        /* What reprise should exit with after a failure: 125, 126 or 127. */
    int release_reader_fd;  /* Kept so that releasing a dead child raises no SIGPIPE. */
    char program[PATH_MAX]; /* The plan's path, after the search of $PATH. */
};

/* Forks and seizes the child, which then waits at the gate. On failure, such as a program that
 * is not on $PATH, no child is left. */
int gate_open(struct gate *gate, const struct gate_plan *plan);

/* Lets the child through, and returns with it in its PTRACE_EVENT_EXEC stop. On failure no child
 * is left, and the message names the step. */
int gate_release(struct gate *gate);

/* Kills and reaps a child that has not been released. */
void gate_abandon(struct gate *gate);
