/* bytes.h: the format's integers, in memory.
 * Putting needs room that the caller reserved. Taking never passes the cursor's end: it marks the
 * cursor as failed and gives zeros, so a parser checks once, when it is done. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "fixed-width fields are copied as is");

#define TF_VARINT_MAX ((size_t)10)

struct tf_buffer {
    uint8_t *bytes;
    size_t size, capacity;
};

/* Makes room for `added` bytes after the first `size`. Returns false if memory ran out. */
static inline bool tf_buffer_reserve(struct tf_buffer *buffer, size_t added) {
    if (buffer->bytes && added <= buffer->capacity - buffer->size)
        return true;
    size_t capacity = 2 * buffer->size + added + 1;
    uint8_t *bytes = realloc(buffer->bytes, capacity);
    if (!bytes)
        return false;
    buffer->bytes = bytes;
    buffer->capacity = capacity;
    return true;
}

/* Returns false if memory ran out. */
static inline bool tf_buffer_add(struct tf_buffer *buffer, const void *bytes, size_t size) {
    if (!tf_buffer_reserve(buffer, size))
        return false;
    if (size > 0)
        memcpy(buffer->bytes + buffer->size, bytes, size);
    buffer->size += size;
    return true;
}

static inline void tf_buffer_free(struct tf_buffer *buffer) {
    free(buffer->bytes);
    *buffer = (struct tf_buffer){0};
}

/* Empties the buffer. The memory that one huge event needed is given back. */
static inline void tf_buffer_clear(struct tf_buffer *buffer) {
    buffer->size = 0;
    if (buffer->capacity > 8 << 20)
        tf_buffer_free(buffer);
}

static inline bool tf_is_zeros(const uint8_t *bytes, size_t size) {
    return size == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0);
}

static inline uint8_t *tf_put_bytes(uint8_t *out, const void *bytes, size_t size) {
    memcpy(out, bytes, size);
    return out + size;
}

static inline uint8_t *tf_put_varint(uint8_t *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        *out++ = (uint8_t)(value | 0x80);
    *out++ = (uint8_t)value;
    return out;
}

/* Maps 0, -1, 1, -2... to 0, 1, 2, 3..., so that small negative numbers make short varints. */
static inline uint64_t tf_zigzag(uint64_t value) {
    return (value << 1) ^ -(value >> 63);
}

static inline uint64_t tf_unzigzag(uint64_t value) {
    return (value >> 1) ^ -(value & 1);
}

struct tf_cursor {
    const uint8_t *next, *end;
    bool failed;
};

static inline struct tf_cursor tf_cursor_over(const struct tf_buffer *buffer) {
    return (struct tf_cursor){.next = buffer->bytes,
                              .end = buffer->bytes ? buffer->bytes + buffer->size : NULL};
}

static inline size_t tf_cursor_left(const struct tf_cursor *cursor) {
    return (size_t)(cursor->end - cursor->next);
}

static inline void tf_cursor_fail(struct tf_cursor *cursor) {
    cursor->next = cursor->end;
    cursor->failed = true;
}

/* Returns the next `size` bytes in place, or NULL. */
static inline const uint8_t *tf_take_bytes(struct tf_cursor *cursor, uint64_t size) {
    if (size > tf_cursor_left(cursor)) {
        tf_cursor_fail(cursor);
        return NULL;
    }
    cursor->next += size;
    return cursor->next - size;
}

static inline uint8_t tf_take_byte(struct tf_cursor *cursor) {
    if (cursor->next < cursor->end)
        return *cursor->next++;
    cursor->failed = true;
    return 0;
}

static inline const char *tf_take_string(struct tf_cursor *cursor) {
    size_t length = strnlen((const char *)cursor->next, tf_cursor_left(cursor));
    return (const char *)tf_take_bytes(cursor, length + 1);
}

static inline void tf_take_copy(struct tf_cursor *cursor, void *out, size_t size) {
    const uint8_t *bytes = tf_take_bytes(cursor, size);
    if (bytes)
        memcpy(out, bytes, size);
    else
        memset(out, 0, size);
}

static inline uint64_t tf_take_varint(struct tf_cursor *cursor) {
    uint64_t value = 0;
    for (unsigned shift = 0; cursor->next < cursor->end; shift += 7) {
        uint64_t byte = *cursor->next++;
        if (shift == 63 && byte > 1)
            break;
        value |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    tf_cursor_fail(cursor);
    return 0;
}

static inline uint64_t tf_take_at_most(struct tf_cursor *cursor, uint64_t limit) {
    uint64_t value = tf_take_varint(cursor);
    if (value <= limit)
        return value;
    tf_cursor_fail(cursor);
    return 0;
}
