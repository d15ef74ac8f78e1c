/* processes.h: the processes of a trace, worked out from its events.
 * An id that the kernel gave out twice makes two entries. */
#pragma once

#include <jansson.h>
#include <tracefmt.h>

#include "base/vec.h"

struct process_image {
    char *strings; /* Holds the text of the two fields below. */
    const char *executable;
    VEC(const char *) command;
    bool is_unrecorded; /* It ran outside the recording. */
};

struct process_entry {
    uint32_t pid, parent;              /* The first process's parent is 0. */
    int64_t status;                    /* Its wait status, or -1 if its end is not in the trace. */
    bool has_own_image;                /* Otherwise it is a fork that never called exec. */
    const struct process_image *image; /* Its last one. */
    VEC(uint32_t) threads;             /* Every thread that it had, by its first id. */
};

struct processes {
    VEC(struct process_entry *) entries; /* In the order of their birth. */
    VEC(struct process_image *) images;
};

/* Reads the reader's remaining events. Call processes_free afterwards, even on failure. */
int processes_read(struct tracefmt_reader *reader, struct processes *processes);
void processes_free(struct processes *processes);

/* Sets the object's "exit_status" and "signal" from a wait status. The one that does not apply is
 * null, and so are both for a status of -1. */
void process_ending_to_json(json_t *object, int64_t status);
