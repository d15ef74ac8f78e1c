/* content.h: the hash that names a stored file.
 * Blocks of zeros are left out of it, so holes cost nothing and do not change the name. */
#pragma once

#include "bytes.h"
#include "tracefmt.h"

#define TF_CONTENT_PREFIX "file-"
#define TF_BLOCK_SIZE ((size_t)4096)
#define TF_SPAN_SIZE ((uint64_t)64 << 10)

struct tf_content_name {
    char text[sizeof TF_CONTENT_PREFIX + 32];
};

static inline bool tf_content_equal(struct tracefmt_content a, struct tracefmt_content b) {
    return a.low == b.low && a.high == b.high;
}

static inline bool tf_content_is_zeros(struct tracefmt_content content) {
    return content.low == 0 && content.high == 0;
}

struct tf_content_name tf_content_name(struct tracefmt_content content);

/* Returns false for a name that tf_content_name never gives. */
bool tf_content_parse(const char *name, struct tracefmt_content *content);

/* Hashes the first `size` bytes of `fd`, with zeros past its end. Unless `copy` is -1, the very
 * bytes that are hashed go to that file, which starts as zeros. Unless `marks` is NULL, it gets the
 * hash so far after each span that holds data. Returns -1 with errno on failure. */
int tf_content_scan(int fd, uint64_t size, int copy, struct tracefmt_content *content,
                    struct tf_buffer *marks);

/* The same hash, but each block that holds data goes to `visit`, which returns -1 to give up. */
typedef int tf_block_visitor(void *context, uint64_t offset, const uint8_t *bytes, size_t size);
int tf_content_visit(int fd, uint64_t size, struct tracefmt_content *content,
                     tf_block_visitor *visit, void *context);
