/* sources.h: the text of the program's source files, from the trace if they are packed there. */
#pragma once

#include <tracefmt.h>

#include "base/map.h"
#include "base/vec.h"
#include "unwind/symbols.h"

struct source_text {
    char *path;
    char *text;          /* NULL if it cannot be read. */
    uint64_t changed_ns; /* A packed copy has the time of its original. */
    unsigned search;     /* The latest that has been here. */
};

struct sources {
    const char *trace, *recorded_folder;
    uint64_t recording_end_ns;
    VEC(struct source_text *) all;
    struct map by_path; /* Its hash. */
    unsigned searches;
};

void sources_start(struct sources *sources, struct tracefmt_reader *reader, const char *trace);
void sources_free(struct sources *sources);

/* For a place that has a file. */
struct source_text *sources_open(struct sources *sources, const struct source_place *place);

/* Whether it is newer than the recording, or than the program that is now at that path. */
bool sources_has_changed(const struct sources *sources, const struct source_text *file,
                         const char *program);

/* Calls `visit` with the text of each definition of a macro, in the file or in what it includes,
 * until that returns true. Returns 1 if it did, 0 if it did not, and -1 if there was none. */
int sources_find_macro(struct sources *sources, struct source_text *file, const char *name,
                       bool (*visit)(void *context, const char *body), void *context);
