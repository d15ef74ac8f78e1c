/* record.h: one event as bytes.
 * A record depends on the earlier ones of its frame only through the last wall time, which the
 * caller sets to 0 at the start of each frame. */
#pragma once

#include "bytes.h"
#include "tracefmt.h"

#define TF_RECORD_MAX (((size_t)2 << 30) + ((size_t)256 << 20))
#define TF_EFFECTS_MAX ((size_t)1 << 22)

/* `size` bytes that belong at offset `at` of a buffer of records, and are at `position` elsewhere.
 */
struct tf_cut {
    uint64_t at, size, position;
};

/* What goes with an event, as effects that only the library sees. */
struct tf_extras {
    struct tf_buffer fingerprints;
    bool has_staged;  /* Without staged data, no effect's `rest` is looked at. */
    bool has_patches; /* A reader that does not know them is to refuse the trace as newer. */
    const struct tf_chunk_row *pages; /* In a head of a ring, or NULL. */
};

/* Whether only a lack of memory could keep it from being encoded with no extras. */
bool tf_record_is_valid(const struct tracefmt_event *event);

/* Adds the record to `frame`, and a tf_cut to `cuts` for each effect's rest, or nothing on failure.
 */
int tf_record_encode(struct tf_buffer *frame, struct tf_buffer *cuts, uint64_t *last_wall_ns,
                     const struct tracefmt_event *event, const struct tf_extras *extras,
                     struct tracefmt_error *error);

/* Moves the next record from `inflow` to `frame`. Once that holds `budget` bytes, bulk data is left
 * behind, and listed in `cuts`. Returns 0, -ENOMEM or -EBADMSG. */
struct tf_inflow;
int tf_record_abridge(struct tf_inflow *inflow, size_t budget, struct tf_buffer *frame,
                      struct tf_buffer *cuts);

/* Holds the last event decoded, whose effects' data point into the frame. Starts as zeros. */
struct tf_decoder {
    struct tracefmt_event event;
    struct tracefmt_registers registers;
    struct tracefmt_effect *effects;
    size_t effect_capacity;
    uint64_t last_wall_ns;
    struct tf_cursor fingerprints;
    bool takes_pages;       /* The caller sets this, and clears the next. */
    struct tf_cursor pages; /* A tf_chunk_row, or empty. */
    struct {
        const char *what;
        uint64_t value;
    } unknown;
};

/* Returns 0, -ENOMEM, -EBADMSG, or -EPROTONOSUPPORT with `unknown` set. */
int tf_record_decode(struct tf_decoder *decoder, struct tf_cursor *frame);
void tf_decoder_free(struct tf_decoder *decoder);
