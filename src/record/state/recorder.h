/* recorder.h: the state that the parts of the recorder share.
 *
 * One thread at a time runs the program's code; any number may be asleep in system calls. Before
 * another thread runs, all that the last one did is in the trace. So replay needs only their order.
 */
#pragma once

#include <sched.h>
#include <sys/resource.h>

#include "engine/engine.h"
#include "record/record.h"
#include "syscall/plan.h"
#include "tracee/descriptors.h"
#include "tracee/space.h"
#include "tracee/tracer.h"

enum thread_state {
    THREAD_READY,
    THREAD_IN_CALL,
    THREAD_STOPPED, /* By job control. */
    THREAD_DYING,
    THREAD_UNRECORDED, /* See unrecorded.h. Only its end is to come. */
    THREAD_LEFT_EARLY, /* A leader that has exited alone. Its process's status is yet to come. */
    THREAD_ENDED,      /* Its exit is in the trace, and it waits to be reaped. */
};

/* The system call that a thread is in, or was last in. */
struct call {
    struct syscall_call made;   /* As the program made it. */
    struct syscall_call issued; /* As the kernel gets it. */
    struct syscall_plan plan;
    uint64_t shown_number; /* For the trace: restart_syscall's, while that resumes `made`. */
    bool skipped;          /* The kernel never sees it; `made.result` is set. */
    uint64_t entered_ns, returned_ns; /* Monotonic. Equal until the kernel has returned. */
    bool may_block;
    bool exclusive; /* No other thread may run until it returns. */
    bool postponed; /* The kernel has been given a wait instead, and it will be made again. */
    bool woken;     /* We have interrupted it. */
    int stream;     /* That it writes to, or waits for. Or 0. */
    uint64_t muffled, own_mask; /* The signals that muffle.h has blocked, and the program's. */
    int64_t transferred;        /* Of `whole`, while remainder.h has pieces issued for it. */
    struct syscall_call whole;
    struct fetch *fetch; /* For served.h, or NULL. */
    bool entry_logged;   /* So its return is an event of its own. */
    bool interrupted;    /* It returned for a signal, and may yet be made again. */
    bool spurious;       /* Only an ignored signal, which tracing makes visible, interrupted it. */
    /* Where it is to be made again. The pc is 0 if it is not. */
    uint64_t restart_pc, restart_ticks;
    bool resumable;         /* The program is about to call restart_syscall for it. */
    bool wait_goes_on;      /* It is being made again after a spurious EINTR, */
    uint64_t wait_start_ns; /* and was first made at this monotonic time. */
    uint64_t deadline_ns;   /* When to wake it, since the kernel has started its timeout anew. */
    /* The engine has made it, and more since: only `leave` runs, and must not look at the task. */
    bool buffered;
    uint64_t mapped_object;  /* By a buffered mmap. */
    struct range scratch;    /* Lent to a hook. */
    struct range relocation; /* Where its buffers are, if they have been moved. */
    int held_fd; /* A descriptor of ours that a hook keeps until the call returns, or -1. */
};

/* A word that the kernel writes when a thread leaves its address space, by exit or by exec. */
struct parting_write {
    uint64_t address;
    uint32_t value;
};

/* The resource limits that the program has set, where the kernel holds looser ones. */
struct pretended_limits {
    unsigned resources; /* A bit for each. */
    struct rlimit of[RLIM_NLIMITS];
};

/* Time that a thread gets to itself in a storm of signals. See muffle.h. */
struct respite {
    unsigned in_a_row; /* Signals that left it no time. */
    uint64_t signals, end_ticks;
    unsigned period;
    bool in_handler;
};

/* The file of /proc that a thread has last read, as proc_views.h showed it. */
struct edited_text {
    uint64_t file;
    char *text;
};

struct thread {
    struct recorder *recorder;
    struct task *task;
    pid_t id, process; /* As in the trace. */
    enum thread_state state;
    struct descriptors *descriptors;
    struct call call;
    struct contender *contender; /* Under chaos. */
    bool is_held;                /* By holds.h. */
    uint64_t logged_ticks;
    bool adrift;       /* It has run since its last event. */
    bool stores_lost;  /* It has run past its last event, and will never come to another. */
    bool cut_off;      /* Its end came in a call. */
    bool clones;       /* It is in a clone, and has not shown a child yet. */
    bool signal_waits; /* Without ticks: signals are held back until its next event. */
    struct respite respite;
    struct {
        uint64_t signals, stamp; /* As of its space's `actions_stamp`. */
    } ignored;
    /* What the kernel knows of it but will not tell, and what we only pretend to have set. */
    uint64_t clear_tid_address;
    cpu_set_t affinity;
    struct pretended_limits limits;
    uint64_t ignored_traps, next_ignored_traps; /* Of TRAP_SIGNALS, which our traps make default. */
    bool no_new_privs;                          /* The kernel's may have been set for our filter. */
    struct edited_text edited;
    const struct thread *inspector; /* The thread that has stopped it with ptrace, or NULL. */
    bool stop_awaited;              /* The inspector's wait has reported that stop. */
    VEC(struct parting_write) parting_writes;
};

/* The event being put together. */
struct draft {
    struct thread *thread; /* NULL if there is none. */
    struct tracefmt_event event;
    struct tracefmt_registers registers;
    VEC(struct tracefmt_effect) effects;
    VEC(uint8_t) data;             /* The effects', one after another. */
    uint64_t staged;               /* How many more bytes of it the writer keeps on disk. */
    struct tracefmt_error failure; /* The first. Its code is 0 if there has been none. */
};

struct recorder {
    const struct record_options *options;
    struct record_outcome *outcome;
    struct tracer tracer;
    struct engine *engine;
    struct tracefmt_writer *writer; /* NULL if no trace is kept. */
    char *cut_short_by;             /* Why the trace has ended ahead of the program, or NULL. */
    struct draft draft;
    uint64_t event_count;
    uint64_t start_ns;                 /* Monotonic. */
    uint64_t stamped_ns, late_turn_ns; /* For timing.c. */
    pid_t first_process;
    cpu_set_t allowed_cpus;

    VEC(struct thread *) threads;
    struct thread *current;
    size_t next_turn;
    unsigned slice_start, run_start, last_chores; /* In the tracer's periods. */
    uint64_t last_flush_ns;
    unsigned flushes_in_run;
    bool slice_given_up;
    bool in_respite;     /* The thread that runs has signals held back until the period ends. */
    bool is_overdue;     /* The run is to be ended for its timeout. */
    struct chaos *chaos; /* Or NULL. */
    unsigned short random_state[3];
    uint64_t last_actions_stamp;
    VEC(struct thread *) sleeping_writers; /* To the output streams. */
    unsigned looks_without_errors;         /* For streams.c. */
    bool has_write_leases;
    bool serves_files; /* See served.h. */

    VEC(struct file_object *) objects;
    uint64_t last_object_id;
    struct map warnings_given;
    struct map edited_files; /* For proc_views.c. */
};

static inline bool recorder_has_ticks(const struct recorder *recorder) {
    return recorder->options->setup.tick_kind != TRACEFMT_TICKS_NONE;
}

/* For when no later event could be replayed. Says why, and closes the trace as incomplete. The
 * program runs on, and the recording fails at its end. Call it between events. */
void recorder_cut_trace_short(struct recorder *recorder, const char *cause);

/* Returns NULL unless `id` is a living thread of the recording. */
struct thread *recorder_find_thread(const struct recorder *recorder, pid_t id);

/* Inherits from `parent` unless it is NULL. The caller gives it a space and descriptors. */
struct thread *recorder_add_thread(struct recorder *recorder, struct task *task,
                                   const struct thread *parent);
void recorder_remove_thread(struct thread *thread);
