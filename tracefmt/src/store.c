#include "store.h"

#include "content.h"
#include "fail.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { STORED_MODE = 0444 };

int tf_store_open(const char *path) {
    char *parent = path && *path ? strdup(path) : NULL;
    if (!parent)
        return -1;
    for (char *slash = strchr(parent + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(parent, 0700);
        *slash = '/';
    }
    free(parent);
    mkdir(path, 0700);
    return (int)TEMP_FAILURE_RETRY(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
}

/* The nanoseconds of a stored file's modification time. A write through any trace's link changes
 * them, which shows the damage without reading the file. */
static long seal_of(struct tracefmt_content content) {
    return (long)(content.low % 1000000000);
}

static bool link_from_store(int store, const struct tf_folder *trace,
                            struct tracefmt_content content, uint64_t size) {
    struct tf_content_name name = tf_content_name(content);
    struct stat entry;
    if (store < 0 || fstatat(store, name.text, &entry, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    bool intact = S_ISREG(entry.st_mode) && (uint64_t)entry.st_size == size &&
                  entry.st_mtim.tv_nsec == seal_of(content);
    if (intact && TEMP_FAILURE_RETRY(linkat(store, name.text, trace->fd, name.text, 0)) == 0)
        return true;
    if (!intact || errno == EMLINK)
        unlinkat(store, name.text, 0); /* Make way for a fresh copy. */
    return false;
}

/* The source may have changed since it was hashed, so the copy is named by a hash of its own. */
static int copy_into_trace(int store, const struct tf_folder *trace, int fd, uint64_t size,
                           struct tracefmt_content *content, struct tracefmt_error *error) {
    int copy = tf_partial_begin(trace, size, STORED_MODE, error);
    if (copy < 0)
        return copy;
    int status = 0;
    if (tf_content_scan(fd, size, copy, content) < 0)
        status = tf_fail_errno(error, "cannot copy a file into %s", trace->path);
    if (status < 0 || tf_content_is_zeros(*content)) {
        tf_partial_abandon(trace, copy);
        return status;
    }
    /* Failure is harmless: a file system without modes or fine times still holds a good trace.
     * The time is a second back so that it is never in the future, which tar warns about. */
    fchmod(copy, STORED_MODE);
    futimens(copy,
             (struct timespec[]){{.tv_nsec = UTIME_OMIT}, {time(NULL) - 1, seal_of(*content)}});
    struct tf_content_name name = tf_content_name(*content);
    status = tf_partial_commit(trace, copy, name.text, error);
    if (status == 0 && store >= 0)
        TEMP_FAILURE_RETRY(linkat(trace->fd, name.text, store, name.text, 0));
    return status;
}

int tf_store_add(int store, const struct tf_folder *trace, int fd, uint64_t size,
                 struct tracefmt_content *content, struct tracefmt_error *error) {
    if (tf_content_scan(fd, size, -1, content) < 0)
        return tf_fail_errno(error, "cannot read a file for the trace %s", trace->path);
    if (tf_content_is_zeros(*content) || tf_folder_has(trace, tf_content_name(*content).text) ||
        link_from_store(store, trace, *content, size))
        return 0;
    return copy_into_trace(store, trace, fd, size, content, error);
}

/* A recording that links the file at this very moment keeps it, or else makes a new copy. */
static int prune_entry(const char *name, void *context, struct tracefmt_error *error) {
    const struct tf_folder *store = context;
    struct tracefmt_content content;
    struct stat entry;
    if (tf_content_parse(name, &content) &&
        fstatat(store->fd, name, &entry, AT_SYMLINK_NOFOLLOW) == 0 && entry.st_nlink == 1 &&
        unlinkat(store->fd, name, 0) < 0 && errno != ENOENT)
        return tf_fail_errno(error, "cannot remove %s/%s", store->path, name);
    return 0;
}

int tracefmt_store_prune(const char *store, struct tracefmt_error *error) {
    struct tf_folder folder;
    int status = tf_folder_open(&folder, store, error);
    if (status == 0)
        status = tf_folder_each(&folder, prune_entry, &folder, error);
    tf_folder_close(&folder);
    return status == -ENOENT ? 0 : status;
}
