/* inflow.h: the records of one frame, decompressed a piece at a time.
 * After a failure nothing more is taken, so a parser checks `status` once, when it is done. */
#pragma once

#include "bytes.h"

#include <zstd.h>

/* Starts as zeros. */
struct tf_inflow {
    int status;        /* 0, -EBADMSG, or the system's negative errno. */
    uint64_t position; /* How many plain bytes have been taken. */
    int fd;
    uint64_t start, next, end; /* Of the stored bytes in the file. */
    ZSTD_DCtx *decompressor;
    uint8_t *memory;
    ZSTD_inBuffer stored;
    struct tf_cursor plain;
};

/* Goes to the start of the frame whose `size` stored bytes are at `offset`. Returns false if they
 * do not have that checksum, or on failure. */
bool tf_inflow_open(struct tf_inflow *inflow, int fd, uint64_t offset, uint64_t size,
                    uint64_t checksum);

/* Going back means starting again. */
void tf_inflow_seek(struct tf_inflow *inflow, uint64_t position);

/* Takes up to `most` bytes, which live until the next call. Returns their number, 0 on failure. */
size_t tf_inflow_take(struct tf_inflow *inflow, uint64_t most, const void **bytes);

/* Both add the bytes that they take to `out`. The first skips them if that is NULL. */
void tf_inflow_move(struct tf_inflow *inflow, uint64_t size, struct tf_buffer *out);
uint64_t tf_inflow_varint(struct tf_inflow *inflow, struct tf_buffer *out);

void tf_inflow_free(struct tf_inflow *inflow);
