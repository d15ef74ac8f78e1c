/* pack.h: adds to a trace the sources and separate debug information of the files that it holds.
 * It logs what it cannot find, and what has changed since the recording. */
#pragma once

#include <stdint.h>
#include <tracefmt.h>

#include "base/vec.h"

typedef VEC(const char *) folders_t;

struct pack_options {
    const char *path;
    struct tracefmt_reader *reader; /* At its first event. */
    folders_t debug_folders;        /* Searched before the system's. */
    folders_t source_folders;       /* Searched for a source that is not where it was compiled. */
    bool verbose;                   /* Print the name of each file that is added or missing. */
};

struct pack_totals {
    uint64_t sources, debug_files, bytes; /* Added this time. */
};

/* What was added before a failure stays in the trace. */
int pack_trace(const struct pack_options *options, struct pack_totals *totals);

/* Gives the trace at `path` those of another trace's packed files that its own programs need. */
int pack_carry_over(struct tracefmt_reader *origin, const char *origin_path, const char *path);
