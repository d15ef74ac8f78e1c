/* index.h: the optional file `index`. It has the totals of the events that it covers, some places
 * of frames, and an outline whose bytes are the caller's business. */
#pragma once

#include "envelope.h"
#include "frame.h"
#include "summary.h"

struct tf_index {
    struct tf_tally tally;
    struct tf_landmarks landmarks;
};

/* Replaces the file. */
int tf_index_write(const struct tf_folder *folder, const struct tf_tally *tally,
                   const struct tf_landmarks *landmarks, const struct tracefmt_index *index,
                   struct tracefmt_error *error);

/* `outline` may be NULL. Otherwise the caller frees it, even on failure. */
int tf_index_read(const struct tf_folder *folder, struct tf_index *index, struct tf_buffer *outline,
                  struct tracefmt_error *error);
