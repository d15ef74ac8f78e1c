/* input.h: gives every run of a hunt the same standard input.
 *
 * A file is opened anew for each, and a terminal gives nothing. Anything else is read only as fast
 * as runs take it, since it may be endless or silent, and is kept for the runs that follow. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>

struct hunt_input {
    const char *path; /* To open for each run, or NULL. */
    off_t start;
    FILE *kept;
    off_t kept_size;
    bool has_ended;
};

/* One run's supply. */
struct feed {
    int fd; /* Or -1 if there is nothing more to do. */
    off_t sent;
};

int hunt_input_open(struct hunt_input *input);
void hunt_input_close(struct hunt_input *input);

/* Returns the descriptor for a run to read. */
int feed_open(const struct hunt_input *input, struct feed *feed);
void feed_close(struct feed *feed);

/* What to wait for. Once that is ready, call feed_serve. SIGPIPE must be blocked. */
struct pollfd feed_wanted(const struct hunt_input *input, struct feed *feed);
int feed_serve(struct hunt_input *input, struct feed *feed, const struct pollfd *ready);
