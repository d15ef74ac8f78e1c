/* outline.h: what a debugger wants to know of a whole trace, from one reading of it.
 * "At event N" means once that event's effects are done. An id can be given out more than once. */
#pragma once

#include <elf.h>
#include <tracefmt.h>

#include "base/map.h"
#include "base/vec.h"

enum { THREAD_NAME_ROOM = 16, AUXV_ROOM = 64 };

struct outline_file {
    struct tracefmt_content content;
    char name[];
};

struct outline_image {
    uint64_t event;
    const struct outline_file *executable, *loader; /* Either may be NULL. */
    Elf64_auxv_t auxv[AUXV_ROOM];
    size_t auxv_count; /* With its AT_NULL. */
    VEC(char) strings; /* The executable's path, then each argument, each with a zero byte. */
};

struct outline_process {
    uint32_t id;
    uint64_t first_event; /* Its fork. */
    uint64_t image_event; /* Its last exec, or else its fork. */
    uint64_t last_event;  /* Its last thread's exit, or the trace's last event. */
    uint64_t fatal_event; /* The signal that killed it, if that is an event. */
    int64_t status;       /* Its wait status, or -1 if its end is not in the trace. */
    size_t living_threads;
    struct map code; /* The outline_files that it has mapped to run, by object id. */
    const struct outline_process *forked_from; /* If it runs that one's program to its end. */

    /* For culprit.h. */
    size_t index; /* Among the outline's processes. */
    const struct outline_process *parent;
    const struct outline_file *executable;
    uint64_t wait_event;                   /* Its last wait that returned a child's status. */
    uint64_t report_event;                 /* Its last report from a sanitizer. */
    uint64_t reporter_start, reporter_end; /* The code of a library that writes such reports. */
    uint32_t busy_thread; /* The last to be preempted, if it made no call after that. */
    bool ended_waiting;   /* A thread was waiting, perhaps for a child. */
};

/* A thread, from the event that made or renamed it. */
struct outline_thread {
    uint64_t event;
    struct outline_process *process;
    char name[THREAD_NAME_ROOM];
    bool is_waiting;                /* While the trace is being read. */
    struct outline_thread *earlier; /* With the same id. */
};

struct outline_time {
    uint64_t event, wall_ns;
};

struct outline {
    uint64_t events;
    bool complete;
    VEC(struct outline_process *) processes; /* In the order of their birth. Never empty. */
    VEC(struct outline_image *) images;
    struct map threads; /* By id, to the latest outline_thread. */
    struct map files;   /* By object id. */
    VEC(struct outline_time) times;
};

/* Call outline_free afterwards, even on failure. */
int outline_read(const char *path, struct outline *outline);
void outline_free(struct outline *outline);

/* Each gives NULL if there is none. */
const struct outline_thread *outline_thread_at(const struct outline *outline, uint32_t id,
                                               uint64_t event);
const struct outline_image *outline_image_of(const struct outline *outline, uint64_t image_event);

/* The latest with that id to be born by then, or else the first. */
const struct outline_process *outline_process_at(const struct outline *outline, uint32_t id,
                                                 uint64_t event);

/* Since the recording began. Only some events have a time, so this is that of an earlier one. */
uint64_t outline_wall_ns(const struct outline *outline, uint64_t event);

/* Or 0. */
uint64_t image_auxv_value(const struct outline_image *image, uint64_t type);

/* The event's first effect of that kind, or NULL. */
const struct tracefmt_effect *event_find_effect(const struct tracefmt_event *event,
                                                enum tracefmt_effect_kind kind);
