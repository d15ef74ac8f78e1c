#include "versions.h"

enum { SMALLEST_PATCHED = 4 * TF_BLOCK_SIZE, MOST_FILES = 4096 };

struct tf_version {
    uint64_t device;
    uint64_t inode;
    uint64_t last_use;
    struct tf_base base;
};

struct tf_base *tf_versions_find(struct tf_versions *versions, uint64_t device, uint64_t inode,
                                 uint64_t size) {
    if (size < SMALLEST_PATCHED)
        return NULL;
    if (!versions->files && !(versions->files = calloc(MOST_FILES, sizeof *versions->files)))
        return NULL;
    struct tf_version *files = versions->files, *place = files;
    size_t count = versions->count;
    for (struct tf_version *file = files; file < files + count; file++) {
        if (file->inode == inode && file->device == device) {
            file->last_use = ++versions->uses;
            return &file->base;
        }
        if (file->last_use < place->last_use)
            place = file;
    }
    if (count < MOST_FILES)
        place = files + versions->count++;
    tf_buffer_free(&place->base.blocks);
    *place = (struct tf_version){.device = device, .inode = inode, .last_use = ++versions->uses};
    return &place->base;
}

void tf_versions_free(struct tf_versions *versions) {
    for (size_t i = 0; i < versions->count; i++)
        tf_buffer_free(&versions->files[i].base.blocks);
    free(versions->files);
}
