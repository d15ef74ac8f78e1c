/* chunk.h: turns a row of a manifest into an event that writes its pages. */
#pragma once

#include "manifest.h"

#include <zstd.h>

/* It is large, so allocate it, as zeros. */
struct tf_unpacker {
    ZSTD_DCtx *decompressor;
    struct tracefmt_effect effects[TRACEFMT_CHUNK_PAGES / 2];
    uint8_t stored[ZSTD_COMPRESSBOUND(TRACEFMT_CHUNK_BYTES)], plain[TRACEFMT_CHUNK_BYTES];
};

/* Reads and checks the row's chunk, and returns its size. */
int tf_chunk_load(struct tf_unpacker *unpacker, const struct tf_folder *folder,
                  const struct tf_chunk_row *row, struct tracefmt_error *error);

/* For a sound row. Replaces the event's effects by one for each run of pages, until the next call.
 */
int tf_chunk_unpack(struct tf_unpacker *unpacker, const struct tf_folder *folder,
                    const struct tf_chunk_row *row, struct tracefmt_event *event,
                    struct tracefmt_error *error);
