/* ring.h: the writer's side of a ring. Its events go to a series of segments, each a file of
 * frames. A segment that has a head begins a lap, and the window begins with its oldest lap. */
#pragma once

#include "summary.h"

struct tf_ring;

/* For a writer that has its folder and its sink, and then for one that has its header too. After a
 * failure the ring still needs freeing. */
int tf_ring_create(struct tracefmt_writer *writer, struct tracefmt_error *error);
int tf_ring_start(struct tracefmt_writer *writer, struct tracefmt_error *error);
void tf_ring_free(struct tf_ring *ring);

/* On the caller's thread, for the ring's own writer and for those of a head and a bridge. */
int tf_ring_note_event(struct tracefmt_writer *writer, const struct tracefmt_event *event,
                       struct tracefmt_error *error);
int tf_ring_note_file(struct tracefmt_writer *writer, struct tracefmt_content content,
                      struct tracefmt_error *error);

/* For a writer that has been flushed, with the size of its last segment: gives the window's. */
struct tf_tally tf_ring_totals(const struct tracefmt_writer *writer, uint64_t *size);

/* Removes the files that the format names, and the folder if it is then empty. */
int tf_ring_remove(const struct tf_folder *trace, struct tracefmt_error *error);
