/* versions.h: the latest version in the trace of each file that a writer has lately added, so that
 * the next can be a patch. */
#pragma once

#include "patch.h"

/* Starts as zeros. */
struct tf_versions {
    struct tf_version *files;
    size_t count;
    uint64_t uses;
};

/* The base for a file, until the next call. Its content is zeros if the file is new.
 * Returns NULL for a file that is too small to gain from patches, or if memory ran out. */
struct tf_base *tf_versions_find(struct tf_versions *versions, uint64_t device, uint64_t inode,
                                 uint64_t size);

void tf_versions_free(struct tf_versions *versions);
