/* recorder.h: the state that the parts of the recorder share. These always apply:
 *
 * 1. Of the threads that share memory or a lane, one at a time runs the program's code. Any number
 *    may be asleep in system calls.
 * 2. Before another of them runs, all that the last one did is in the trace: no draft is open, and
 *    none that lives is adrift. So replay needs only their order.
 * 3. The kernel writes to memory that another thread can see only while none runs.
 * 4. A space's model is what replay's will be after the events so far, and the open draft.
 * 5. A thread is THREAD_IN_CALL from the issue of its call until that call's return is logged. */
#pragma once

#include "base/common_lock.h"
#include "base/debug.h"
#include "engine/engine.h"
#include "outline/outline.h"
#include "record/state/lane.h"
#include "record/state/options.h"
#include "record/state/thread.h"
#include "snapshot/keeper.h"
#include "tracee/tracer.h"

/* The event being put together. */
struct draft {
    cpu_features cpu_needs; /* As the trace has them. */
    struct thread *thread;  /* NULL if there is none. */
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
    VEC(struct lane *) lanes;
    struct engine *engine; /* The first lane's, for what all have in common. */
    VEC(struct thread *) threads;
    VEC(struct thread *) tended; /* See thread_needs_tending. It may have others too. */
    struct process *first;       /* NULL once it has gone. */
    cpu_set_t allowed_cpus;
    uint64_t start_ns;     /* Monotonic. */
    uint64_t attaching_ns; /* How long that took. */
    unsigned short random_state[3];

    /* events/ */
    struct tracefmt_writer *writer; /* NULL if no trace is kept. */
    char *cut_short_by;             /* Why the trace has ended ahead of the program, or NULL. */
    bool defers_failures;           /* Those of the trace only end it: see draft_defer. */
    struct draft draft;
    uint64_t event_count;
    struct outline outline; /* Of the events in the trace, so it stops when the writer does. */
    struct {
        uint64_t events, due_ns;
        bool has_failed;
    } indexing;
    uint64_t stamped_ns;
    struct map warnings_given;

    /* files/ and hooks/ */
    VEC(struct file_object *) objects; /* In no order. */
    struct map objects_by_id;
    struct map objects_by_file; /* The eldest of each. */
    struct unviewed unviewed;
    uint64_t last_object_id;
    struct {
        VEC(struct known_grip) grips; /* As of the last one. */
        uint64_t count, end_ns, length_ns;
    } surveys;
    struct lookouts *lookouts; /* NULL if no trace is kept, as is the next. */
    struct attachers *attachers;
    bool has_outside_memory;
    struct stream_files stream_files;
    VEC(struct thread *) sleeping_writers; /* To those. */
    unsigned looks_without_errors;
    bool has_write_leases, serves_files;
    struct map edited_files;
    struct {
        struct keeper *keeper;           /* NULL if no trace is kept. */
        VEC(struct snapshot_pace) paces; /* By the index of each family's eldest space. */
        uint64_t last_event;             /* That has been tried. */
        uint64_t last_serial;            /* Of a thread. */
    } snapshots;
    struct ring *ring; /* NULL unless the trace is one. */
    struct lap *lap;   /* Of the ring, while it must see every event. Else NULL. */

    /* calls/ */
    bool has_low_marks; /* A socket has been given an SO_RCVLOWAT. */

    /* signals/ */
    bool has_signalfds, has_sent_notices;
    struct {
        pid_t tid; /* Or 0. */
        int fd;
    } last_signalled; /* A thread's `stat` in /proc, which stays open for its next signal. */
    struct {
        unsigned noticed_at[NSIG];  /* The period in which we saw that reprise had got it. */
        unsigned received_at[NSIG]; /* The period after the one in which the program got it. */
        uint64_t sent_to_first;     /* By us, to the first process alone. */
        uint64_t stop_due_ns;       /* When to stop even if other processes have not, or 0. */
    } relay;

    /* tracing/ */
    bool has_tracers; /* Or has had. */

    /* chaos/. All are NULL without it. */
    struct chaos *chaos;
    void (*thread_started)(struct thread *thread, const struct thread *parent);
    void (*thread_ended)(struct thread *thread);

    /* scheduling/ */
    struct team *team;
    cpu_set_t lane_cpus;
    VEC(struct lane *) waiting_lanes; /* For a standing, in order. */
    bool lanes_are_tied;              /* By memory or a tracer, so each must run alone. */
    uint64_t ties_seen_ns;
    int failure; /* Of the first lane that has failed, or 0. */
    unsigned flushes;
    uint64_t last_flush_ns;
    bool is_overdue; /* The run is to be ended for its timeout, or for the next. */
    bool is_leaving; /* The recording is to end with threads alive. */
    struct {
        uint64_t since_ns;
        bool are_announced;
        unsigned interrupts; /* By then. */
    } leftovers;

    /* attach/ */
    struct {
        unsigned lanes; /* That are letting go. Meanwhile the next two are kept here. */
        struct tracefmt_writer *writer;
        char *cut_short_by;
    } parting;
};

static inline struct lane *recorder_first_lane(const struct recorder *recorder) {
    return recorder->lanes.items[0];
}

/* A living task of any lane, or NULL. */
static inline struct task *recorder_find_task(const struct recorder *recorder, pid_t tid) {
    return tracer_find(&recorder_first_lane(recorder)->tracer, tid);
}

static inline bool recorder_has_ticks(const struct recorder *recorder) {
    return recorder->options->setup.tick_kind != TRACEFMT_TICKS_NONE;
}

/* Any path to a debug file might lead through a mount that the program serves. */
static inline const char *recorder_trace_for_backtrace(const struct recorder *recorder) {
    return recorder->serves_files ? NULL : recorder->options->trace_path;
}
