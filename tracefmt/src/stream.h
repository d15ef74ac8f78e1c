/* stream.h: reads the file `events` from its start, holding one frame at a time.
 * No event of a frame is given out before the whole frame has passed its checksum. */
#pragma once

#include "folder.h"
#include "record.h"

#include <zstd.h>

/* What all the streams of one reader share. */
struct tf_events_file {
    const struct tf_folder *folder;
    int fd;
    uint64_t size;
    bool closed;          /* The writer closed the trace, so the file has no torn tail. */
    uint64_t event_count; /* If closed. */
};

/* Starts as zeros, with `file` set. */
struct tf_stream {
    const struct tf_events_file *file;
    ZSTD_DCtx *decompressor;
    struct tf_buffer stored, plain;
    struct tf_cursor records;
    struct tf_decoder decoder;
    uint64_t frame_offset, next_frame_offset;
    uint64_t events_read, events_left; /* In the file, and in this frame. */
    struct tracefmt_error failure;     /* The first one, which every later call repeats. */
};

/* As tracefmt_reader_next. */
int tf_stream_next(struct tf_stream *stream, const struct tracefmt_event **event,
                   struct tracefmt_error *error);
void tf_stream_free(struct tf_stream *stream);
