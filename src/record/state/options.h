/* options.h: what a recording is asked to do, and what came of it. */
#pragma once

#include <sys/types.h>

#include "engine/setup.h"
#include "unwind/stack_copy.h"

/* Follows the threads of a run, by the ids that reprise sees. All four functions are needed. */
struct record_observer {
    /* Before the thread's first instruction. `parent` is the process that made it, or 0 for the
     * first thread. A failure ends the run. */
    int (*started)(void *context, pid_t id, pid_t process, pid_t parent);
    /* Before the new program's first instruction. The thread now has its leader's id. */
    void (*execed)(void *context, pid_t former_id, pid_t id);
    void (*ended)(void *context, pid_t id, uint64_t ticks);
    void (*time_passed)(void *context); /* A few times a second, even while a thread runs. */
    void *context;
};

/* The last time that chaos held a thread back while anything else happened. */
struct hold_report {
    pid_t thread; /* Left alone if there was none. */
    uint64_t event, length_ns;
    struct stack_copy place;
};

/* What becomes of the processes that outlive the first. */
enum leftovers { LEFTOVERS_AWAITED, LEFTOVERS_LET_GO, LEFTOVERS_KILLED };

struct record_options {
    pid_t attach_to; /* A running process, whose `command` that is. Or 0. */
    enum leftovers leftovers;
    char *const *command;
    struct engine_setup setup;
    const char *trace_path;   /* With NULL the program runs the same, and nothing is kept. */
    const char *store_folder; /* Or NULL. */
    bool unbuffered;          /* Stop at every system call. */
    const struct record_observer *observer; /* Or NULL. */
    uint64_t timeout_ns;                    /* Or 0. */
    uint64_t kept_ns, most_bytes;           /* The bounds of a ring, or 0. */
    unsigned lanes;                         /* At most. 0 is 1. */
    bool chaos;
    uint64_t seed;
    struct hold_report *last_hold; /* To fill in, or NULL. */
};

static inline bool record_keeps_ring(const struct record_options *options) {
    return options->kept_ns || options->most_bytes;
}

struct record_outcome {
    bool started;     /* If not, there is no trace. */
    bool interrupted; /* reprise got Ctrl-C, or a signal like it. */
    bool hung;        /* It was killed at its timeout. */
    bool killed_leftovers;
    pid_t crashed_process; /* The first to die of a signal that dumps core, or 0. */
    int wait_status;       /* The first process's. */
    int failure_status;    /* What to exit with if the recording failed. */
};
