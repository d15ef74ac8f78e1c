/* gate.h: starts a program so that none of its instructions runs untraced or uncounted.
 * The child says "ready" on one pipe and blocks on another. Between gate_open and gate_release the
 * parent has it seized, and opens its counters. Nothing here depends on the architecture. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

/* Set-up that the child does after its release and before exec. Returns 0 or a negative errno. */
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
    int exit_status; /* What reprise should exit with after a failure: 125, 126 or 127. */
};

/* Forks and seizes the child, which then waits at the gate. On failure no child is left. */
int gate_open(struct gate *gate, const struct gate_plan *plan);

/* Lets the child through, and returns with it in its PTRACE_EVENT_EXEC stop. On failure no child
 * is left, and the message names the step. */
int gate_release(struct gate *gate);

/* Kills and reaps a child that has not been released. */
void gate_abandon(struct gate *gate);
