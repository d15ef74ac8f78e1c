#include "envelope.h"

#include "fail.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>
#include <xxhash.h>

struct prefix {
    char magic[TF_MAGIC_SIZE];
    uint32_t version, body_size;
    uint64_t required_features;
};
_Static_assert(sizeof(struct prefix) == TF_BODY_OFFSET, "the prefix has no padding");

enum { OVERHEAD = sizeof(struct prefix) + sizeof(uint64_t) };

int tf_envelope_write(const struct tf_folder *folder, const struct tf_envelope_kind *kind,
                      const void *body, size_t body_size, uint64_t *checksum,
                      struct tracefmt_error *error) {
    if (body_size > kind->body_max)
        return tf_fail(error, E2BIG, "%s/%s would hold %zu bytes, and the limit is %zu",
                       folder->path, kind->name, body_size, kind->body_max);
    uint8_t *bytes = malloc(body_size + OVERHEAD);
    if (!bytes)
        return tf_fail_memory(error);
    struct prefix prefix = {.version = TRACEFMT_VERSION,
                            .body_size = (uint32_t)body_size,
                            .required_features = kind->features};
    memcpy(prefix.magic, kind->magic, sizeof prefix.magic);
    uint8_t *end = tf_put_bytes(tf_put_bytes(bytes, &prefix, sizeof prefix), body, body_size);
    *checksum = XXH3_64bits_withSeed(bytes, (size_t)(end - bytes), folder->identity);
    tf_put_bytes(end, checksum, sizeof *checksum);
    int status = tf_folder_write_file(folder, kind->name, bytes, body_size + OVERHEAD, error);
    free(bytes);
    return status;
}

static int unwrap(const struct tf_folder *folder, const struct tf_envelope_kind *kind,
                  struct tf_envelope *envelope, size_t size, struct tracefmt_error *error) {
    struct tf_cursor cursor = {.next = envelope->bytes, .end = envelope->bytes + size};
    struct prefix prefix;
    tf_take_copy(&cursor, &prefix, sizeof prefix);
    const uint8_t *body = tf_take_bytes(&cursor, prefix.body_size);
    tf_take_copy(&cursor, &envelope->checksum, sizeof envelope->checksum);
    if (cursor.failed)
        return tf_fail_damaged(error, folder->path, kind->name, size, "it ends too soon");
    if (tf_cursor_left(&cursor) > 0 ||
        memcmp(prefix.magic, kind->magic, sizeof prefix.magic) != 0 || prefix.version == 0 ||
        envelope->checksum !=
            XXH3_64bits_withSeed(envelope->bytes, size - sizeof(uint64_t), folder->identity))
        return tf_fail_damaged(error, folder->path, kind->name, 0,
                               "it does not match its checksum");
    if (prefix.version > TRACEFMT_VERSION)
        return tf_fail_newer(error, folder->path, "version %" PRIu32 ", and this one reads %d",
                             prefix.version, TRACEFMT_VERSION);
    if (prefix.required_features & ~kind->features)
        return tf_fail_newer(error, folder->path, "the features %#" PRIx64,
                             prefix.required_features);
    envelope->features = prefix.required_features;
    envelope->body = (struct tf_cursor){.next = body, .end = body + prefix.body_size};
    return 0;
}

static int load(const struct tf_folder *folder, const struct tf_envelope_kind *kind, int fd,
                uint64_t size, struct tf_envelope *envelope, struct tracefmt_error *error) {
    if (size > kind->body_max + OVERHEAD)
        return tf_fail_damaged(error, folder->path, kind->name, kind->body_max + OVERHEAD,
                               "it is over the size limit");
    envelope->bytes = malloc(size + 1);
    if (!envelope->bytes)
        return tf_fail_memory(error);
    ssize_t count = tf_read_at(fd, envelope->bytes, size, 0);
    if (count < 0)
        return tf_fail_errno(error, "cannot read %s/%s", folder->path, kind->name);
    return unwrap(folder, kind, envelope, (size_t)count, error);
}

int tf_envelope_read(const struct tf_folder *folder, const struct tf_envelope_kind *kind,
                     struct tf_envelope *envelope, struct tracefmt_error *error) {
    *envelope = (struct tf_envelope){0};
    uint64_t size;
    int fd = tf_folder_open_file(folder, kind->name, &size, error);
    if (fd < 0)
        return fd;
    int status = load(folder, kind, fd, size, envelope, error);
    close(fd);
    return status;
}
