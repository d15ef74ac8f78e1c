/* stream.h: reads the events of a window from any event on, holding one frame at a time.
 * No event of a frame is given out before the whole frame has passed its checksum. */
#pragma once

#include "chunk.h"
#include "echo.h"
#include "folder.h"
#include "frame.h"
#include "inflow.h"
#include "window.h"

#include <zstd.h>

/* What all the streams of one reader share. */
struct tf_events_file {
    const struct tf_folder *folder;
    struct tf_window *window; /* If the trace was closed, it has no torn tail. */
    struct tf_folder ring;    /* Only a ring has it open. */
    uint64_t event_count;     /* If it was closed. */
    bool is_abridged, is_compact;
    const struct tf_landmarks *landmarks; /* From the index, and so only hints. */
};

/* Starts as zeros, with `file` set. */
struct tf_stream {
    const struct tf_events_file *file;
    ZSTD_DCtx *decompressor;
    struct tf_buffer stored, plain;
    struct tf_frame_label loaded; /* The frame in `plain`, unless its event count is 0. */
    uint64_t loaded_offset;
    struct tf_buffer cuts;   /* A tf_cut for each part of that frame that `plain` lacks. */
    struct tf_inflow inflow; /* Where those parts come from. */
    struct tf_buffer places; /* A tf_frame_place for each frame met so far, in order. */
    struct tf_cursor records;
    struct tf_decoder decoder;
    struct tf_unpacker *unpacker; /* For the pages of a head, or NULL. */
    struct tf_echoes *echoes;     /* If the trace is compact. */
    struct tracefmt_event *event; /* The last one read, in one of those two. */
    unsigned lead;                /* That event's, until a seek. */
    uint64_t frame_offset, next_frame_offset;
    uint64_t events_read, events_left; /* In the file, and in this frame. */
    struct tracefmt_error failure;     /* The first one, which is repeated until a seek. */
};

/* As tracefmt_reader_next. */
int tf_stream_next(struct tf_stream *stream, const struct tracefmt_event **event,
                   struct tracefmt_error *error);

/* As tracefmt_reader_repeats. */
size_t tf_stream_repeats(struct tf_stream *stream, struct tracefmt_repeat *repeats, size_t most,
                         uint64_t most_ticks);

/* As tracefmt_reader_seek. */
int tf_stream_seek(struct tf_stream *stream, uint64_t number, struct tracefmt_error *error);

void tf_stream_free(struct tf_stream *stream);
