/* outline.h: the processes, threads and programs of a trace, worked out from its events.
 * Read it between events for what is so at that moment, or after the last for the whole trace.
 * It is plain data, which grows with the threads, execs and mapped files, not with the events.
 * Nothing but a family moves or goes before outline_free. An id that is given out again makes a new
 * thread or process. "At event N" means once that event's effects are done. */
#pragma once

#include "base/address.h"
#include "outline/families.h"
#include "outline/open_files.h"
#include "outline/times.h"

enum { THREAD_NAME_ROOM = 16 };

struct outline_process {
    uint32_t id;
    size_t index;                         /* Among the outline's processes. */
    const struct outline_process *parent; /* NULL for the first. */
    const struct outline_image *image;    /* Its latest, which may be its parent's. Never NULL. */
    VEC(struct outline_thread *) threads; /* All that it has had. The first is its leader. */
    VEC(struct outline_space *) spaces;   /* That which it was born in, then one for each exec. */
    size_t living_threads;
    uint64_t first_event; /* Its fork. */
    uint64_t last_event;  /* Its last thread's exit. Until then 0, but see outline_read. */
    uint64_t fatal_event; /* The signal that killed it, if that is an event. */
    int64_t status;       /* Its wait status, or -1 if its end is not in the trace. */
    struct map code;      /* The outline_files that it has mapped to run, by their indexes. */

    /* From symptoms.h, for culprit.h. */
    uint64_t wait_event;   /* Its last wait that returned a child's status. */
    uint64_t prior_wait;   /* Its parent's `wait_event` at its birth. */
    uint64_t report_event; /* Its last report from a sanitizer. */
    tracee_address reporter_start,
        reporter_end;       /* The code of a library that writes such reports. */
    uint32_t busy_thread;   /* The last to be preempted, if it made no call after that. */
    bool ended_waiting;     /* A thread was waiting, perhaps for a child. */
    int signal_from_parent; /* The last that its parent sent to it alone, or 0. */
};

struct outline_name {
    uint64_t event;
    char text[THREAD_NAME_ROOM]; /* As the kernel has it. */
    bool was_given;              /* By the program, and not by an exec. */
};

/* What only the next events need of a thread. It is all zeros after the thread's end. */
struct outline_activity {
    struct open_files *files;
    VEC(struct tracefmt_effect) arguments; /* Of the call that it is in. */
    bool is_waiting;
};

/* One that calls exec carries on as its process's leader. */
struct outline_thread {
    uint32_t id;
    uint64_t first_event;
    uint64_t last_event; /* Its exit, or the exec that made it the leader. Until then 0. */
    uint64_t ticks;      /* In all its events. */
    struct outline_process *process;
    struct outline_space *space;          /* Its latest. */
    const struct outline_thread *earlier; /* With the same id. */
    VEC(struct outline_name) names;       /* Only the latest few. Never empty. */
    struct outline_activity activity;
};

/* All zeros is an empty one. */
struct outline {
    uint64_t events;
    uint64_t head_end; /* In an extract, the last event that only builds its first state. Or 0. */
    VEC(struct outline_process *) processes; /* In the order of their birth. */
    struct map threads;                      /* The latest with each id. */
    struct outline_images images;
    struct families families;
    struct times times;
    struct outline_thread *recent; /* The last event's. */

    /* The event last added, for as long as that lasts. A call's return has the arguments of its
     * entry among its effects. */
    const struct tracefmt_event *latest;
    struct tracefmt_event joined;
    VEC(struct tracefmt_effect) joined_effects;
};

/* Call it for every event, in order. Returns the event's thread. One that no event created is the
 * first of a new process. */
const struct outline_thread *outline_add(struct outline *outline,
                                         const struct tracefmt_event *event);

/* For `count` repeats of the last event, a call that the vdso has, which take `ticks` together. */
void outline_repeat(struct outline *outline, size_t count, uint64_t ticks);

/* Adds the reader's events up to number `last`, or all for UINT64_MAX. A process that is alive
 * there gets that as its last event. */
int outline_read(struct outline *outline, struct tracefmt_reader *reader, uint64_t last);
void outline_free(struct outline *outline);

/* NULL if there is none. */
const struct outline_thread *outline_thread_at(const struct outline *outline, uint32_t id,
                                               uint64_t event);

/* The latest with that id to be born by then, or else the first, or NULL. */
const struct outline_process *outline_process_at(const struct outline *outline, uint32_t id,
                                                 uint64_t event);

/* These two give the first before its birth, and the last after its end. An event's thread runs up
 * to it in the space that it had at the event before. */
const struct outline_space *outline_process_space(const struct outline_process *process,
                                                  uint64_t event);
const struct outline_space *outline_thread_space(const struct outline_thread *thread,
                                                 uint64_t event);

/* NULL if it has been renamed so often since that the outline no longer knows. */
const struct outline_name *outline_name_at(const struct outline_thread *thread, uint64_t event);

/* Otherwise it is a fork that runs its parent's program. */
static inline bool outline_has_exec(const struct outline_process *process) {
    return process->image->event >= process->first_event && !process->image->is_inherited;
}

/* Its last exec, or else its fork. */
static inline uint64_t outline_image_event(const struct outline_process *process) {
    return outline_has_exec(process) ? process->image->event : process->first_event;
}

/* The processes that a user means. All zeros is all of them. */
struct process_choice {
    uint32_t id;
    uint64_t first_event; /* Of one process, or 0 for every one that had the id. */
};

static inline bool outline_is_chosen(const struct outline_process *process,
                                     struct process_choice choice) {
    return (!choice.id || choice.id == process->id) &&
           (!choice.first_event || choice.first_event == process->first_event);
}
