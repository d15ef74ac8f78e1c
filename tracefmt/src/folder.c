#include "folder.h"

#include "fail.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static int open_at(int directory, const char *name, int flags, mode_t mode) {
    return (int)TEMP_FAILURE_RETRY(openat(directory, name, flags | O_CLOEXEC, mode));
}

int tf_folder_open(struct tf_folder *folder, const char *path, struct tracefmt_error *error) {
    *folder = (struct tf_folder){.fd = -1, .path = strdup(path)};
    if (!folder->path)
        return tf_fail_memory(error);
    folder->fd = open_at(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, 0);
    return folder->fd < 0 ? tf_fail_errno(error, "cannot open the folder %s", path) : 0;
}

void tf_folder_close(struct tf_folder *folder) {
    if (folder->fd >= 0)
        close(folder->fd);
    free(folder->path);
    *folder = (struct tf_folder){.fd = -1};
}

int tf_folder_each(const struct tf_folder *folder, tf_name_visitor *visit, void *context,
                   struct tracefmt_error *error) {
    struct dirent **entries;
    int count = (int)TEMP_FAILURE_RETRY(scandirat(folder->fd, ".", &entries, NULL, NULL));
    if (count < 0)
        return tf_fail_errno(error, "cannot list %s", folder->path);
    int status = 0;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (status == 0 && strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
            status = visit(name, context, error);
        free(entries[i]);
    }
    free(entries);
    return status;
}

int tf_folder_open_file(const struct tf_folder *folder, const char *name, uint64_t *size,
                        struct tracefmt_error *error) {
    return tf_folder_open_nested(folder, folder->fd, name, size, error);
}

int tf_folder_open_nested(const struct tf_folder *folder, int parent, const char *name,
                          uint64_t *size, struct tracefmt_error *error) {
    /* Look before opening: to open a device or a FIFO is already to act on it. */
    struct stat status;
    if (TEMP_FAILURE_RETRY(fstatat(parent, basename(name), &status, AT_SYMLINK_NOFOLLOW)) < 0)
        return errno == ENOENT
                   ? tf_fail_damaged(error, folder->path, name, 0, "the file is missing")
                   : tf_fail_errno(error, "cannot open %s/%s", folder->path, name);
    if (!S_ISREG(status.st_mode))
        return tf_fail_damaged(error, folder->path, name, 0, "it is not a regular file");
    int fd = open_at(parent, basename(name), O_RDONLY | O_NOFOLLOW, 0);
    if (fd < 0)
        return tf_fail_errno(error, "cannot open %s/%s", folder->path, name);
    *size = (uint64_t)status.st_size;
    return fd;
}

int tf_folder_remove_file(const struct tf_folder *folder, const char *name,
                          struct tracefmt_error *error) {
    if (TEMP_FAILURE_RETRY(unlinkat(folder->fd, name, 0)) < 0 && errno != ENOENT)
        return tf_fail_errno(error, "cannot remove %s/%s", folder->path, name);
    return 0;
}

bool tf_folder_has(const struct tf_folder *folder, const char *name) {
    struct stat status;
    return TEMP_FAILURE_RETRY(fstatat(folder->fd, name, &status, AT_SYMLINK_NOFOLLOW)) == 0;
}

int tf_folder_check_size(const struct tf_folder *folder, uint64_t size,
                         struct tracefmt_error *error) {
    /* Left to the kernel, this refusal would come with a SIGXFSZ that kills the caller. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur)
        return tf_fail(error, EFBIG,
                       "cannot write a file of %" PRIu64
                       " bytes in %s: it is over the file size limit; raise that with ulimit -f",
                       size, folder->path);
    return 0;
}

static const char *partial_name(const struct tf_folder *folder) {
    return *folder->partial ? folder->partial : TF_PARTIAL_FILE;
}

int tf_partial_begin(const struct tf_folder *folder, uint64_t size, mode_t mode,
                     struct tracefmt_error *error) {
    if (tf_folder_check_size(folder, size, error) < 0)
        return -error->code;
    int fd = open_at(folder->fd, partial_name(folder), O_RDWR | O_CREAT | O_EXCL, mode);
    if (fd < 0)
        return tf_fail_errno(error, "cannot create a file in %s", folder->path);
    if (TEMP_FAILURE_RETRY(ftruncate(fd, (off_t)size)) < 0) {
        int status = tf_fail_errno(error, "cannot make a file of %" PRIu64 " bytes in %s", size,
                                   folder->path);
        tf_partial_abandon(folder, fd);
        return status;
    }
    return fd;
}

int tf_partial_commit(const struct tf_folder *folder, int fd, const char *name,
                      struct tracefmt_error *error) {
    return tf_partial_commit_nested(folder, fd, folder->fd, name, error);
}

int tf_partial_commit_nested(const struct tf_folder *folder, int fd, int parent, const char *name,
                             struct tracefmt_error *error) {
    /* A network file system may report a full disk only at close. */
    if ((close(fd) == 0 || errno == EINTR) &&
        TEMP_FAILURE_RETRY(renameat(folder->fd, partial_name(folder), parent, basename(name))) == 0)
        return 0;
    int status = tf_fail_errno(error, "cannot write %s/%s", folder->path, name);
    unlinkat(folder->fd, partial_name(folder), 0);
    return status;
}

void tf_partial_abandon(const struct tf_folder *folder, int fd) {
    close(fd);
    unlinkat(folder->fd, partial_name(folder), 0);
}

int tf_folder_write_file(const struct tf_folder *folder, const char *name, const void *bytes,
                         size_t size, struct tracefmt_error *error) {
    int fd = tf_partial_begin(folder, size, 0666, error);
    if (fd < 0)
        return fd;
    if (tf_write_at(fd, bytes, size, 0) == 0)
        return tf_partial_commit(folder, fd, name, error);
    int status = tf_fail_errno(error, "cannot write %s/%s", folder->path, name);
    tf_partial_abandon(folder, fd);
    return status;
}

ssize_t tf_read_at(int fd, void *bytes, size_t size, uint64_t offset) {
    size_t done = 0;
    while (done < size) {
        ssize_t count = TEMP_FAILURE_RETRY(
            pread(fd, (char *)bytes + done, size - done, (off_t)(offset + done)));
        if (count < 0)
            return -1;
        if (count == 0)
            break;
        done += (size_t)count;
    }
    return (ssize_t)done;
}

int tf_write_at(int fd, const void *bytes, size_t size, uint64_t offset) {
    for (size_t done = 0; done < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(
            pwrite(fd, (const char *)bytes + done, size - done, (off_t)(offset + done)));
        if (count < 0)
            return -1;
        done += (size_t)count;
    }
    return 0;
}
