/* job.h: makes a hunt's recordings one after another, each in a process of its own.
 * A run has its own session, so it cannot signal the hunt by its group. What it prints is kept
 * until the next run starts. */
#pragma once

#include <signal.h>

#include "hunt/input.h"
#include "record/record.h"

enum { JOB_STREAMS = 2, JOB_WAITS = JOB_STREAMS + 1 };

/* Shared with the run's process. */
struct run_result {
    bool is_filled;
    int status; /* Of record_program, whose message is with the run's others. */
    struct record_outcome outcome;
    struct hold_report last_hold;
};

struct job {
    pid_t pid; /* Or 0 between runs. */
    struct record_options options;
    struct run_result *result;
    struct feed feed;
    int pipes[JOB_STREAMS];
    FILE *outputs[JOB_STREAMS], *messages;
};

/* What the hunt has changed, and its runs must get as it was. */
struct signal_state {
    sigset_t mask;
    struct sigaction child_action;
};

/* Call job_close afterwards, even on failure. */
int job_open(struct job *job);
void job_close(struct job *job);

/* Kills the run, if one is under way. */
void job_stop(struct job *job);

/* Records by `job->options`. `all` are the hunt's jobs, whose pipes the run must not keep open. */
int job_start(struct job *job, const struct hunt_input *input, const struct signal_state *signals,
              struct job *all, size_t count);

void job_list_waits(struct job *job, const struct hunt_input *input,
                    struct pollfd waits[JOB_WAITS]);

/* Moves input and output along. Returns 1 if the run has ended. */
int job_serve(struct job *job, struct hunt_input *input, const struct pollfd waits[JOB_WAITS]);

/* Prints what the run printed, and then what reprise said of it. */
void job_show_output(const struct job *job);

/* Empties the hunt's signalfd. Returns the last signal that asks it to stop, or 0. */
int job_take_interruption(int signal_fd);
