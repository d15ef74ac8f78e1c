/* envelope.h: a small file that is written at once: magic, version, features, body, checksum.
 * The layout is the same in every version, so a reader can tell a newer file from a damaged one. */
#pragma once

#include "bytes.h"
#include "folder.h"

enum { TF_MAGIC_SIZE = 8, TF_BODY_OFFSET = 24, TF_BODY_MAX = 16 << 20 };

struct tf_envelope_kind {
    const char *name, *magic;
    size_t body_max;
    uint64_t features; /* The required ones: those to write, or those that the reader knows. */
};

struct tf_envelope {
    uint8_t *bytes; /* The whole file. The caller frees it, even on failure. */
    struct tf_cursor body;
    uint64_t checksum, features;
};

/* Both calls seed the checksum with the folder's identity, which is 0 until the header is known. */
int tf_envelope_write(const struct tf_folder *folder, const struct tf_envelope_kind *kind,
                      const void *body, size_t body_size, uint64_t *checksum,
                      struct tracefmt_error *error);
int tf_envelope_read(const struct tf_folder *folder, const struct tf_envelope_kind *kind,
                     struct tf_envelope *envelope, struct tracefmt_error *error);
