/* frame.h: the unit of the file `events`: a label, then one zstd frame of whole records.
 * The label has its own checksum, so a damaged length is never mistaken for a torn tail. It is a
 * zstd skippable frame, so `zstd -d` turns the file into the frames' contents. */
#pragma once

#include "record.h"

#define TF_FRAME_MAGIC "\x5e\x2a\x4d\x18\x28\x00\x00\x00"

/* A frame ends with the record that takes it to this size. */
#define TF_FRAME_TARGET ((size_t)1 << 20)
#define TF_FRAME_EVENTS ((uint64_t)1 << 16) /* Or to this many: a seek decodes them one by one. */
#define TF_FRAME_MAX (TF_FRAME_TARGET + TF_RECORD_MAX)
#define TF_STORED_MAX(plain) ((size_t)(plain) + (plain) / 128 + 128)

/* A larger frame has no echoes, so it can be abridged. */
#define TF_ECHO_FRAME_MAX ((size_t)8 << 20)

/* A block of 128 KiB takes at least four bytes. */
#define TF_BEST_ZSTD_RATIO ((uint64_t)1 << 15)

struct tf_frame_label {
    char magic[8];
    uint64_t first_event, event_count;
    uint32_t plain_size, stored_size;
    uint64_t stored_checksum;
    uint64_t label_checksum; /* Of the fields above. */
};
_Static_assert(sizeof(struct tf_frame_label) == 48, "the label has no padding");

struct tf_frame_place {
    uint64_t events_before, offset;
};

enum { TF_LANDMARKS_MAX = 2048 };

/* The places of evenly spread frames, in order. All zeros has none. */
struct tf_landmarks {
    struct tf_frame_place places[TF_LANDMARKS_MAX];
    size_t count;
    uint64_t frames;
    unsigned shift; /* One frame in 1 << shift is kept. */
};

/* Call it for every frame. */
void tf_landmarks_add(struct tf_landmarks *landmarks, struct tf_frame_place place);
