#include "content.h"

#include "folder.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#define CHUNK_SIZE (16 * TF_BLOCK_SIZE) /* Read at once. It stays in the cache for the hash. */

struct scan {
    int fd, copy;
    uint64_t size;
    XXH3_state_t *hash;
    uint8_t *chunk;
    bool has_holes, has_data;
    struct tf_buffer *marks;
    uint64_t span; /* Of the last block that held data. */
    tf_block_visitor *visit;
    void *context;
};

struct tf_content_name tf_content_name(struct tracefmt_content content) {
    struct tf_content_name name;
    snprintf(name.text, sizeof name.text, TF_CONTENT_PREFIX "%016" PRIx64 "%016" PRIx64,
             content.high, content.low);
    return name;
}

static uint64_t parse_half(const char *digits) {
    char half[17] = {0};
    memcpy(half, digits, 16);
    return strtoull(half, NULL, 16);
}

bool tf_content_parse(const char *name, struct tracefmt_content *content) {
    if (strlen(name) != sizeof(struct tf_content_name) - 1)
        return false;
    content->high = parse_half(name + strlen(TF_CONTENT_PREFIX));
    content->low = parse_half(name + strlen(TF_CONTENT_PREFIX) + 16);
    return strcmp(name, tf_content_name(*content).text) == 0;
}

static size_t smaller(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

/* Returns the first block from `offset` on that may hold data. */
static uint64_t skip_hole(const struct scan *scan, uint64_t offset) {
    if (!scan->has_holes)
        return offset;
    off_t data = lseek(scan->fd, (off_t)offset, SEEK_DATA);
    if (data < 0)
        return errno == ENXIO ? scan->size : offset;
    return (uint64_t)data / TF_BLOCK_SIZE * TF_BLOCK_SIZE;
}

static int mark_span(struct scan *scan) {
    if (!scan->marks || !scan->has_data)
        return 0;
    uint8_t mark[TF_VARINT_MAX + sizeof(uint32_t)];
    uint32_t checksum = (uint32_t)XXH3_128bits_digest(scan->hash).low64;
    uint8_t *end = tf_put_bytes(tf_put_varint(mark, scan->span), &checksum, sizeof checksum);
    return tf_buffer_add(scan->marks, mark, (size_t)(end - mark)) ? 0 : -1;
}

/* Takes the chunk's `size` bytes, which lie at `offset`, as runs of blocks that hold data. */
static int absorb_chunk(struct scan *scan, uint64_t offset, size_t size) {
    for (size_t start = 0; start < size;) {
        size_t end = start;
        while (end < size) {
            size_t length = smaller(TF_BLOCK_SIZE, size - end);
            if (tf_is_zeros(scan->chunk + end, length))
                break;
            uint64_t position = offset + end;
            if (position / TF_SPAN_SIZE != scan->span && mark_span(scan) < 0)
                return -1;
            scan->span = position / TF_SPAN_SIZE;
            XXH3_128bits_update(scan->hash, &position, sizeof position);
            XXH3_128bits_update(scan->hash, scan->chunk + end, length);
            if (scan->visit && scan->visit(scan->context, position, scan->chunk + end, length) < 0)
                return -1;
            scan->has_data = true;
            end += length;
        }
        if (scan->copy >= 0 &&
            tf_write_at(scan->copy, scan->chunk + start, end - start, offset + start) < 0)
            return -1;
        start = end + TF_BLOCK_SIZE;
    }
    return 0;
}

static int absorb_file(struct scan *scan) {
    for (uint64_t offset = skip_hole(scan, 0); offset < scan->size;
         offset = skip_hole(scan, offset + CHUNK_SIZE)) {
        size_t size = smaller(CHUNK_SIZE, scan->size - offset);
        /* Whole blocks into aligned memory, as a descriptor with O_DIRECT demands. */
        size_t wanted = (size + TF_BLOCK_SIZE - 1) / TF_BLOCK_SIZE * TF_BLOCK_SIZE;
        ssize_t count = tf_read_at(scan->fd, scan->chunk, wanted, offset);
        if (count < 0)
            return -1;
        memset(scan->chunk + count, 0, wanted - (size_t)count);
        if (absorb_chunk(scan, offset, size) < 0)
            return -1;
        if ((size_t)count < wanted)
            break;
    }
    return mark_span(scan);
}

static int hash_file(struct scan *scan, struct tracefmt_content *content) {
    struct stat status;
    if (fstat(scan->fd, &status) < 0)
        return -1;
    /* Finding holes moves the file offset, so only a file that has some is asked. */
    scan->has_holes = S_ISREG(status.st_mode) && status.st_blocks < status.st_size / 512;
    off_t saved_offset = scan->has_holes ? lseek(scan->fd, 0, SEEK_CUR) : -1;
    XXH3_128bits_reset(scan->hash);
    int result = absorb_file(scan);
    if (saved_offset >= 0 && lseek(scan->fd, saved_offset, SEEK_SET) < 0)
        return -1;
    XXH3_128bits_update(scan->hash, &scan->size, sizeof scan->size);
    XXH128_hash_t digest = XXH3_128bits_digest(scan->hash);
    *content = scan->has_data ? (struct tracefmt_content){digest.low64, digest.high64}
                              : (struct tracefmt_content){0};
    return result;
}

static int run(struct scan scan, struct tracefmt_content *content) {
    scan.hash = XXH3_createState();
    scan.chunk = aligned_alloc(TF_BLOCK_SIZE, CHUNK_SIZE);
    int result = scan.hash && scan.chunk ? hash_file(&scan, content) : -1;
    XXH3_freeState(scan.hash);
    free(scan.chunk);
    return result;
}

int tf_content_scan(int fd, uint64_t size, int copy, struct tracefmt_content *content,
                    struct tf_buffer *marks) {
    return run((struct scan){.fd = fd, .copy = copy, .size = size, .marks = marks}, content);
}

int tf_content_visit(int fd, uint64_t size, struct tracefmt_content *content,
                     tf_block_visitor *visit, void *context) {
    return run(
        (struct scan){.fd = fd, .copy = -1, .size = size, .visit = visit, .context = context},
        content);
}
