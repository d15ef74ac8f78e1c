/* ahead.h: reads a stream on another thread, ahead of the caller. */
#pragma once

#include "belt.h"
#include "stream.h"

/* Starts as zeros. While it has a belt, the stream belongs to the thread. */
struct tf_ahead {
    struct tf_belt *belt;
    struct tf_stream *stream;
    struct tf_parcel *parcel; /* Of the event last read. It keeps the repeats that are left. */
    uint64_t events_read;
};

/* It may do nothing. */
void tf_ahead_start(struct tf_ahead *ahead, struct tf_stream *stream);

/* As tracefmt_reader_next. NULL if it has ended, and the stream has the reason. */
const struct tracefmt_event *tf_ahead_next(struct tf_ahead *ahead);

/* As tracefmt_reader_repeats. */
size_t tf_ahead_repeats(struct tf_ahead *ahead, struct tracefmt_repeat *repeats, size_t most,
                        uint64_t most_ticks);

/* Leaves the stream at some later place. */
void tf_ahead_end(struct tf_ahead *ahead);
