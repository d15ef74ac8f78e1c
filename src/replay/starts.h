/* starts.h: brings a cursor to where its scope can start: a snapshot, or its first event.
 * A snapshot that is missing or damaged is left out, with one warning for them all. */
#pragma once

#include <errno.h>

#include "replay/cursor.h"

struct start {
    const struct tracefmt_snapshot_label *label;
    const struct family *family;
    bool has_failed;
};

/* The trace's snapshots. All zeros is none. */
struct starts {
    struct tracefmt_snapshot_list list;
    VEC(struct start) all; /* In the order of their events. */
    bool has_warned;
};

/* Reads only the labels. */
void starts_find(struct starts *starts, const struct replay_options *options);

/* The same, for a `list` that the caller has read. Returns whether the outline knows all of them.
 */
bool starts_place(struct starts *starts, const struct outline *outline);
void starts_free(struct starts *starts);

/* Whether it has all that its family had, which may have grown since it was taken. */
bool start_is_whole(const struct start *start, const struct outline *outline);

/* For a whole one. Replaces all of the cursor's tasks, and leaves the moment's work and the next
 * event to the caller. If it returns false, the cursor may be nowhere. */
bool starts_load(struct starts *starts, struct start *start, struct cursor *cursor);

/* The same, but a failure is the caller's to deal with. */
int start_load(const struct start *start, struct cursor *cursor);

/* Replaces them with the latest start that serves the whole scope, and is before that event. */
int starts_begin(struct starts *starts, struct cursor *cursor, uint64_t before);

/* Whether a failure to read a snapshot need only mean that the recorder has thinned it out. */
static inline bool snapshot_may_have_gone(const struct tracefmt_reader *reader, int status) {
    return tracefmt_reader_is_live(reader) && (status == -EBADMSG || status == -ENOENT);
}
