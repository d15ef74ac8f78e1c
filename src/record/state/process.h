/* process.h: a recorded process: what its threads have in common.
 * It lasts from its first thread's birth until its last has been reaped, so the kernel cannot give
 * its id to another meanwhile. Its address space is its tasks', which others may share. */
#pragma once

#include <sys/resource.h>

#include "tracee/descriptors.h"
#include "tracee/task.h"

/* The resource limits that the program has set, where the kernel has looser ones. */
struct pretended_limits {
    unsigned resources; /* A bit for each. */
    struct rlimit of[RLIM_NLIMITS];
};

/* What a tracer's action for SIGCHLD says of stops. */
enum child_action { CHILD_ACTION_UNKNOWN, CHILD_ACTION_STOPS, CHILD_ACTION_NO_STOPS };

struct process {
    pid_t id; /* As in the trace. */
    VEC(struct thread *) threads;
    int wait_status; /* Once its leader has been reaped. */
    struct descriptors *descriptors;
    struct pretended_limits limits;
    struct call_set stopping_calls; /* Those not to buffer: all, once it has a seccomp filter. */
    uint64_t ignored_traps;         /* Of TRAP_SIGNALS, which our own traps make default. */
    unsigned needless_signals; /* How many have come that wake a thread only if it is traced. */
    pid_t forked_by;           /* A thread's id. */
    bool is_doomed;            /* All its threads have been. */
    bool signals_exit;         /* With SIGCHLD. */
    enum child_action child_action;
    /* See scheduling/balance.h. */
    bool is_busy; /* It is past its start, its last turn was long, and it could have gone on. */
    uint64_t work_ns, waited_ns, stays_until_ns, chatty_until_ns;
    uint64_t
        transfers; /* Buffered reads and writes, many of which would stop beside other lanes. */
    unsigned chats;
};

/* Inherits from `parent`, or if that is NULL from reprise. The caller gives it descriptors. */
struct process *process_create(pid_t id, const struct process *parent);
void process_free(struct process *process);

struct lane *process_lane(const struct process *process);

/* From now on this call stops, in the process and its descendants. */
void process_stop_call(struct process *process, int number);

/* Its own seccomp filter must see each call at the program's pc. */
void process_note_filter(struct process *process);

/* Keeps the threads of a process that is ending from being run again. */
void process_doom(struct process *process);
