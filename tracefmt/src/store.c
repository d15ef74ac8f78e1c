#include "store.h"

#include "content.h"
#include "fail.h"
#include "patch.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <xxhash.h>

#define CLAIMS_FOLDER "claims"
#define LIST_SUFFIX ".files"
#define PRUNED_FILE "pruned" /* Its time is that of the last look at every file. */

enum { STORED_MODE = 0444, PRUNING_PERIOD_SECONDS = 24 * 60 * 60 };

static uint64_t identify_boot(void) {
    char id[64] = {0};
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        tf_read_at(fd, id, sizeof id, 0);
        close(fd);
    }
    return XXH3_64bits(id, sizeof id);
}

/* What root made in another user's folder would be in that user's way. */
static void make_folders(const char *path) {
    char *part = strdup(path);
    struct stat parent;
    if (!part || stat(*path == '/' ? "/" : ".", &parent) < 0) {
        free(part);
        return;
    }
    for (char *end = part; *end; *end = path[end - part]) {
        end = strchrnul(end + 1, '/');
        *end = '\0';
        if (parent.st_uid == geteuid() || (parent.st_mode & S_ISVTX) || geteuid() != 0)
            mkdir(part, 0700);
        if (stat(part, &parent) < 0)
            break;
    }
    free(part);
}

/* Anyone who can enter the store can read its files, and one who can write it can swap them. */
static int open_private(const char *path) {
    struct stat status;
    int fd = (int)TEMP_FAILURE_RETRY(open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    if (fd < 0 ||
        (fstat(fd, &status) == 0 && status.st_uid == geteuid() &&
         !(status.st_mode & (S_IWGRP | S_IWOTH)) &&
         (!(status.st_mode & (S_IRWXG | S_IRWXO)) || fchmod(fd, status.st_mode & S_IRWXU) == 0)))
        return fd;
    close(fd);
    return -1;
}

/* Returns the claim's list, or -1. A trace on another file system shares nothing, and needs none.
 */
static int claim(int store, const struct tf_folder *trace) {
    char name[64], list[sizeof name + sizeof LIST_SUFFIX];
    struct stat header;
    if (fstatat(trace->fd, TF_HEADER_FILE, &header, 0) < 0)
        return -1;
    snprintf(name, sizeof name, CLAIMS_FOLDER "/%" PRIu64, (uint64_t)header.st_ino);
    snprintf(list, sizeof list, "%s" LIST_SUFFIX, name);
    mkdirat(store, CLAIMS_FOLDER, 0700);
    if (linkat(trace->fd, TF_HEADER_FILE, store, name, 0) < 0)
        return -1;
    mknodat(store, list, S_IFREG | 0600, 0);
    return (int)TEMP_FAILURE_RETRY(openat(store, list, O_WRONLY | O_APPEND | O_CLOEXEC));
}

/* A file that is missing from the list waits for the next pruning. */
static bool add_to_claim(const struct tf_store *store, struct tracefmt_content content) {
    return write(store->list, &content, sizeof content) == sizeof content;
}

struct tf_store tf_store_open(const char *path, const struct tf_folder *trace) {
    if (!path || !*path)
        return TF_NO_STORE;
    make_folders(path);
    int fd = open_private(path);
    return fd < 0 ? TF_NO_STORE : (struct tf_store){fd, identify_boot(), claim(fd, trace)};
}

/* The nanoseconds of a stored file's modification time. A write through any trace's link changes
 * them, which shows the damage without reading the file. A power cut can keep the time and lose the
 * data, so a stamp lasts only until the machine starts again. */
static long stamp_of(const struct tf_store *store, struct tracefmt_content content) {
    return (long)((content.low ^ store->boot) % 1000000000);
}

/* Failure is harmless: a file system without fine times still holds a good trace.
 * The time is a second back so that it is never in the future, which tar warns about. */
static void stamp(const struct tf_store *store, int fd, struct tracefmt_content content) {
    futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT},
                                     {time(NULL) - 1, stamp_of(store, content)}});
}

static bool check_and_stamp(const struct tf_store *store, struct tracefmt_content content,
                            uint64_t size) {
    int fd = (int)TEMP_FAILURE_RETRY(
        openat(store->fd, tf_content_name(content).text, O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
    if (fd < 0)
        return false;
    struct tracefmt_content actual;
    bool intact =
        tf_content_scan(fd, size, -1, &actual, NULL) == 0 && tf_content_equal(actual, content);
    if (intact)
        stamp(store, fd, content);
    close(fd);
    return intact;
}

static bool link_from_store(const struct tf_store *store, const struct tf_folder *trace,
                            struct tracefmt_content content, uint64_t size) {
    struct tf_content_name name = tf_content_name(content);
    struct stat entry;
    if (store->fd < 0 || fstatat(store->fd, name.text, &entry, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    bool intact = S_ISREG(entry.st_mode) && (uint64_t)entry.st_size == size &&
                  (entry.st_mtim.tv_nsec == stamp_of(store, content) ||
                   check_and_stamp(store, content, size));
    if (intact && TEMP_FAILURE_RETRY(linkat(store->fd, name.text, trace->fd, name.text, 0)) == 0)
        return true;
    if (!intact || errno == EMLINK)
        unlinkat(store->fd, name.text, 0); /* Make way for a fresh copy. */
    return false;
}

/* The source may have changed since it was hashed, so the copy is named by a hash of its own. */
static int copy_into_trace(const struct tf_store *store, const struct tf_folder *trace, int fd,
                           uint64_t size, struct tracefmt_content *content, struct tf_buffer *marks,
                           struct tracefmt_error *error) {
    int copy = tf_partial_begin(trace, size, STORED_MODE, error);
    if (copy < 0)
        return copy;
    int status = 0;
    marks->size = 0;
    if (tf_content_scan(fd, size, copy, content, marks) < 0)
        status = tf_fail_errno(error, "cannot copy a file into %s", trace->path);
    if (status < 0 || tf_content_is_zeros(*content)) {
        tf_partial_abandon(trace, copy);
        return status;
    }
    fchmod(copy, STORED_MODE); /* A file system without modes still holds a good trace. */
    stamp(store, copy, *content);
    struct tf_content_name name = tf_content_name(*content);
    status = tf_partial_commit(trace, copy, name.text, error);
    if (status == 0 && store->fd >= 0)
        TEMP_FAILURE_RETRY(linkat(trace->fd, name.text, store->fd, name.text, 0));
    return status < 0 ? status : 1;
}

int tf_store_add(const struct tf_store *store, const struct tf_folder *trace, int fd, uint64_t size,
                 struct tracefmt_content *content, struct tf_buffer *marks,
                 struct tracefmt_error *error) {
    if (tf_content_scan(fd, size, -1, content, marks) < 0)
        return tf_fail_errno(error, "cannot read a file for the trace %s", trace->path);
    if (tf_content_is_zeros(*content) || tf_patch_or_file_exists(trace, *content))
        return 0;
    int status = link_from_store(store, trace, *content, size)
                     ? 1
                     : copy_into_trace(store, trace, fd, size, content, marks, error);
    if (status > 0)
        add_to_claim(store, *content);
    return status;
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

struct sweep {
    struct tf_folder store, claims;
};

static int sweep_claim(const char *name, void *context, struct tracefmt_error *error) {
    struct sweep *sweep = context;
    struct stat header;
    if (strchr(name, '.') || fstatat(sweep->claims.fd, name, &header, AT_SYMLINK_NOFOLLOW) < 0 ||
        header.st_nlink > 1)
        return 0;
    char list[NAME_MAX + sizeof LIST_SUFFIX];
    snprintf(list, sizeof list, "%s" LIST_SUFFIX, name);
    uint64_t size = 0;
    struct tracefmt_content content;
    int fd = tf_folder_open_file(&sweep->claims, list, &size, error);
    for (uint64_t at = 0; fd >= 0 && tf_read_at(fd, &content, sizeof content, at) == sizeof content;
         at += sizeof content)
        prune_entry(tf_content_name(content).text, &sweep->store, error);
    if (fd >= 0)
        close(fd);
    unlinkat(sweep->claims.fd, list, 0);
    unlinkat(sweep->claims.fd, name, 0);
    return 0;
}

static int sweep_store(struct tf_folder store, bool looks_at_all, struct tracefmt_error *error) {
    struct sweep sweep = {store, {.path = store.path}};
    sweep.claims.fd = openat(store.fd, CLAIMS_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (sweep.claims.fd >= 0) {
        tf_folder_each(&sweep.claims, sweep_claim, &sweep, error);
        close(sweep.claims.fd);
    }
    /* Some files are in no claim, such as those of a recorder that was killed. */
    struct stat pruned;
    if (!looks_at_all && fstatat(store.fd, PRUNED_FILE, &pruned, 0) == 0 &&
        labs(time(NULL) - pruned.st_mtime) < PRUNING_PERIOD_SECONDS)
        return 0;
    mknodat(store.fd, PRUNED_FILE, S_IFREG | 0600, 0);
    utimensat(store.fd, PRUNED_FILE, NULL, 0);
    return tf_folder_each(&store, prune_entry, &store, error);
}

static int sweep_path(const char *path, bool looks_at_all, struct tracefmt_error *error) {
    struct tf_folder store = {.fd = open_private(path), .path = (char *)path};
    if (store.fd < 0)
        return 0;
    int status = sweep_store(store, looks_at_all, error);
    close(store.fd);
    return status;
}

void tf_store_close(struct tf_store *store) {
    struct tracefmt_error ignored;
    if (store->list >= 0)
        close(store->list);
    if (store->fd >= 0) {
        sweep_store((struct tf_folder){.fd = store->fd, .path = (char[]){""}}, false, &ignored);
        close(store->fd);
    }
}

void tracefmt_store_sweep(const char *store) {
    struct tracefmt_error ignored;
    sweep_path(store, false, &ignored);
}

int tracefmt_store_prune(const char *store, struct tracefmt_error *error) {
    return sweep_path(store, true, error);
}
