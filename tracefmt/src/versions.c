#include "versions.h"

#include <sys/stat.h>

enum { SMALLEST_PATCHED = 4 * TF_BLOCK_SIZE, MOST_FILES = 4096 };

struct file {
    dev_t device;
    ino_t inode;
    uint64_t last_use;
    struct tf_base base;
};

struct tf_base *tf_versions_find(struct tf_versions *versions, int fd, uint64_t size) {
    struct stat status;
    if (size < SMALLEST_PATCHED || fstat(fd, &status) < 0 ||
        !tf_buffer_reserve(&versions->files, sizeof(struct file)))
        return NULL;
    struct file *files = (void *)versions->files.bytes, *place = files;
    size_t count = versions->files.size / sizeof *files;
    for (struct file *file = files; file < files + count; file++) {
        if (file->inode == status.st_ino && file->device == status.st_dev) {
            file->last_use = ++versions->uses;
            return &file->base;
        }
        if (file->last_use < place->last_use)
            place = file;
    }
    if (count < MOST_FILES) {
        place = files + count;
        versions->files.size += sizeof *place;
    } else {
        tf_buffer_free(&place->base.blocks);
    }
    *place = (struct file){
        .device = status.st_dev, .inode = status.st_ino, .last_use = ++versions->uses};
    return &place->base;
}

void tf_versions_free(struct tf_versions *versions) {
    struct file *files = (void *)versions->files.bytes;
    for (size_t i = 0; i < versions->files.size / sizeof *files; i++)
        tf_buffer_free(&files[i].base.blocks);
    tf_buffer_free(&versions->files);
}
