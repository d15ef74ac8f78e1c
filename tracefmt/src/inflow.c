#include "inflow.h"

#include "folder.h"

#include <errno.h>
#include <sys/param.h>
#include <xxhash.h>

#define PIECE_SIZE ((size_t)256 << 10) /* The memory holds a stored piece, then a plain one. */

static bool read_stored(struct tf_inflow *inflow) {
    size_t size = MIN(PIECE_SIZE, inflow->end - inflow->next);
    ssize_t count = tf_read_at(inflow->fd, inflow->memory, size, inflow->next);
    if (count <= 0) {
        inflow->status = count < 0 ? -errno : -EBADMSG;
        return false;
    }
    inflow->stored = (ZSTD_inBuffer){inflow->memory, count, 0};
    inflow->next += count;
    return true;
}

static void start_again(struct tf_inflow *inflow) {
    ZSTD_DCtx_reset(inflow->decompressor, ZSTD_reset_session_only);
    inflow->next = inflow->start;
    inflow->position = inflow->stored.size = inflow->stored.pos = 0;
    inflow->plain = (struct tf_cursor){inflow->memory, inflow->memory, false};
}

bool tf_inflow_open(struct tf_inflow *inflow, int fd, uint64_t offset, uint64_t size,
                    uint64_t checksum) {
    inflow->status = 0;
    inflow->fd = fd;
    inflow->start = inflow->next = offset;
    inflow->end = offset + size;
    inflow->decompressor = inflow->decompressor ?: ZSTD_createDCtx();
    inflow->memory = inflow->memory ?: malloc(2 * PIECE_SIZE);
    XXH3_state_t *hash = XXH3_createState();
    if (!hash || !inflow->decompressor || !inflow->memory) {
        XXH3_freeState(hash);
        inflow->status = -ENOMEM;
        return false;
    }
    XXH3_64bits_reset(hash);
    while (inflow->next < inflow->end && read_stored(inflow))
        XXH3_64bits_update(hash, inflow->stored.src, inflow->stored.size);
    bool matches = inflow->status == 0 && XXH3_64bits_digest(hash) == checksum;
    XXH3_freeState(hash);
    start_again(inflow);
    return matches;
}

void tf_inflow_seek(struct tf_inflow *inflow, uint64_t position) {
    if (position < inflow->position)
        start_again(inflow);
    tf_inflow_move(inflow, position - inflow->position, NULL);
}

static void decompress(struct tf_inflow *inflow) {
    ZSTD_outBuffer out = {inflow->memory + PIECE_SIZE, PIECE_SIZE, 0};
    if (ZSTD_isError(ZSTD_decompressStream(inflow->decompressor, &out, &inflow->stored)))
        inflow->status = -EBADMSG;
    else if (out.pos == 0 && inflow->stored.pos == inflow->stored.size)
        read_stored(inflow);
    inflow->plain = (struct tf_cursor){out.dst, (uint8_t *)out.dst + out.pos, false};
}

size_t tf_inflow_take(struct tf_inflow *inflow, uint64_t most, const void **bytes) {
    while (inflow->status == 0 && tf_cursor_left(&inflow->plain) == 0)
        decompress(inflow);
    size_t size = inflow->status == 0 ? MIN(most, tf_cursor_left(&inflow->plain)) : 0;
    *bytes = tf_take_bytes(&inflow->plain, size);
    inflow->position += size;
    return size;
}

void tf_inflow_move(struct tf_inflow *inflow, uint64_t size, struct tf_buffer *out) {
    const void *bytes;
    for (size_t taken; size > 0 && (taken = tf_inflow_take(inflow, size, &bytes)); size -= taken)
        if (out && !tf_buffer_add(out, bytes, taken))
            inflow->status = -ENOMEM;
}

uint64_t tf_inflow_varint(struct tf_inflow *inflow, struct tf_buffer *out) {
    size_t start = out->size;
    do
        tf_inflow_move(inflow, 1, out);
    while (inflow->status == 0 && out->bytes[out->size - 1] >= 0x80 &&
           out->size - start < TF_VARINT_MAX);
    return tf_take_varint(&(struct tf_cursor){out->bytes + start, out->bytes + out->size, false});
}

void tf_inflow_free(struct tf_inflow *inflow) {
    ZSTD_freeDCtx(inflow->decompressor);
    free(inflow->memory);
}
