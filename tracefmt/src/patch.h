/* patch.h: a file of the trace that is stored as its differences from an earlier one, its base. */
#pragma once

#include "content.h"
#include "folder.h"

#define TF_PATCH_PREFIX "patch-"

struct tf_patch_name {
    char text[sizeof TF_PATCH_PREFIX + 32];
};

struct tf_patch_name tf_patch_name(struct tracefmt_content content);
bool tf_patch_parse(const char *name, struct tracefmt_content *content);

/* Whether the trace has that content, whole or as a patch. */
bool tf_patch_or_file_exists(const struct tf_folder *trace, struct tracefmt_content content);

/* What a writer knows of a content that can be a base. For a whole file only that is set. */
struct tf_base {
    struct tracefmt_content content;
    uint64_t depth, cost;    /* How many patches lead to it, and their size on disk. */
    struct tf_buffer blocks; /* The offset and hash of each that holds data, once known. */
};

/* Returns 1 if the trace now has the content of `fd`; after a new patch that is also the base.
 * Returns 0 if the file is better stored whole. */
int tf_patch_write(const struct tf_folder *trace, struct tf_base *base, int fd, uint64_t size,
                   struct tracefmt_content *content, struct tracefmt_error *error);

/* Checks the patch for `content`, and gives its base. */
int tf_patch_check(const struct tf_folder *trace, struct tracefmt_content content,
                   struct tracefmt_content *base, struct tracefmt_error *error);

/* The contents that were last rebuilt, the latest first. The next version of a file starts from one
 * of them. All zeros is an empty list. */
struct tf_rebuilt {
    struct tf_copy {
        struct tracefmt_content content;
        int fd;
    } copies[8];
    size_t count;
};

void tf_rebuilt_free(struct tf_rebuilt *rebuilt);

/* Returns a read-only descriptor for a nameless file with the content. `open_whole` opens and
 * checks the whole file that the patches start from. */
typedef int tf_file_opener(void *context, struct tracefmt_content content,
                           struct tracefmt_error *error);
int tf_patch_open(const struct tf_folder *trace, struct tf_rebuilt *rebuilt,
                  struct tracefmt_content content, tf_file_opener *open_whole, void *context,
                  struct tracefmt_error *error);
