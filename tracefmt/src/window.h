/* window.h: which files hold a trace's events, and how far, at the moment that it is opened.
 * A plain trace has one part, the file `events`. A ring lists its parts in the file `window`, and
 * its recorder leaves whatever they need on disk for as long as a window has them open. */
#pragma once

#include "index.h"

#include <stdatomic.h>

#define TF_WINDOW_FILE "window"

enum tf_part_kind { TF_PART_EVENTS, TF_PART_HEAD, TF_PART_BRIDGE, TF_PART_KINDS };

/* A file of frames in the folder `ring`, as the file `window` lists it. */
struct tf_part_row {
    uint64_t kind, number;  /* They make its name. */
    uint64_t first_event;   /* As its first label has it. */
    uint64_t events_before; /* In the window. */
    uint64_t size;          /* The last part may have grown since. */
};

/* The ticks that a thread had when the window began. */
struct tf_base_ticks {
    uint64_t serial, ticks;
};

struct tf_part_name {
    char text[48];
};

struct tf_part {
    struct tf_part_row row;
    struct tf_part_name name; /* From the trace's folder. */
    int fd;
    uint64_t start; /* Offsets count through all the parts, as if they were one file. */
};

/* It never changes, so readers and threads can share it. */
struct tf_window {
    atomic_size_t users;
    bool is_closed; /* The trace had its summary. */
    struct tf_part *parts;
    size_t part_count;
    uint64_t size;
    struct tf_index *index; /* If it is held: the index as it was then, or one of no events. */

    /* These are zeros unless it is a ring's. */
    uint64_t origin_ns;     /* The recorder's wall time at its start. */
    struct tf_tally tally;  /* Of its events when the file `window` was written. */
    struct tf_buffer bases; /* Each a tf_base_ticks, in the order of their serials. */
};

/* `trace` has its identity. It is the one that tracefmt_hold has kept, if there is any. */
int tf_window_open(const struct tf_folder *trace, struct tf_window **window,
                   struct tracefmt_error *error);
void tf_window_close(struct tf_window *window);

/* The last that starts at or before the offset. */
const struct tf_part *tf_window_part(const struct tf_window *window, uint64_t offset);

/* The first part after any head and bridge. Its events have the recorder's numbers. */
const struct tf_part_row *tf_window_first_events(const struct tf_window *window);

uint64_t tf_window_base_ticks(const struct tf_window *window, uint64_t serial);
int tf_compare_bases(const void *left, const void *right);

/* In the folder `ring`. */
struct tf_part_name tf_part_name(enum tf_part_kind kind, uint64_t number);
bool tf_is_part_name(const char *name);

/* Replaces the file. `rows` holds each tf_part_row. */
int tf_window_write(const struct tf_folder *trace, uint64_t origin_ns, const struct tf_tally *tally,
                    const struct tf_buffer *rows, const struct tf_buffer *bases,
                    struct tracefmt_error *error);

/* A wall time of the recorder's, as the window has it. */
static inline uint64_t tf_window_time(uint64_t origin_ns, uint64_t wall_ns) {
    return wall_ns > origin_ns ? wall_ns - origin_ns : wall_ns > 0;
}
