#include "trace.h"

#include "content.h"
#include "envelope.h"
#include "fail.h"
#include "frame.h"
#include "header.h"
#include "manifest.h"
#include "packed.h"
#include "patch.h"
#include "ring.h"
#include "window.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Returns 1 or 0, or an error if the file is there but cannot be opened. */
static int starts_with(const struct tf_folder *folder, const char *name, const char *magic,
                       struct tracefmt_error *error) {
    uint64_t size;
    int fd = tf_folder_open_file(folder, name, &size, error);
    if (fd < 0)
        return fd == -EBADMSG ? 0 : fd;
    char start[TF_MAGIC_SIZE];
    bool matches = tf_read_at(fd, start, sizeof start, 0) == sizeof start &&
                   memcmp(start, magic, sizeof start) == 0;
    close(fd);
    return matches;
}

/* An archive often unpacks to a folder around the trace. */
static int suggest_inner_trace(const char *name, void *context, struct tracefmt_error *error) {
    const struct tf_folder *folder = context;
    char header[NAME_MAX + sizeof "/" TF_HEADER_FILE];
    snprintf(header, sizeof header, "%s/" TF_HEADER_FILE, name);
    if (name[0] == '.' || !tf_folder_has(folder, header))
        return 0;
    return tf_fail(error, ENOENT, "%s is not a trace; did you mean %s/%s?", folder->path,
                   folder->path, name);
}

/* A recorder makes `events` first, and writes nothing there until the header is in place. */
static bool was_cut_off_at_once(const struct tf_folder *folder) {
    struct stat events;
    return !tf_folder_has(folder, TF_HEADER_FILE) &&
           fstatat(folder->fd, TF_EVENTS_FILE, &events, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISREG(events.st_mode) && events.st_size == 0;
}

static int explain_absence(struct tf_folder *folder, struct tracefmt_error *error) {
    if (was_cut_off_at_once(folder))
        return tf_fail(error, ENOENT,
                       "%s is not a trace: it is empty, since its recording ended before it began",
                       folder->path);
    if (tf_folder_each(folder, suggest_inner_trace, folder, error) == -ENOENT)
        return -ENOENT;
    return tf_fail(error, ENOENT, "%s is not a trace: it holds no trace header", folder->path);
}

int tf_trace_open(struct tf_folder *folder, const char *path, struct tracefmt_error *error) {
    int status = tf_folder_open(folder, path, error);
    if (status == -ENOTDIR && access(path, F_OK) == 0)
        return tf_fail(error, ENOENT,
                       "%s is not a trace: it is no folder; if it is an archive, unpack it", path);
    if (status == -ENOENT || status == -ENOTDIR)
        return tf_fail(error, ENOENT, "%s is not a trace: there is no such folder", path);
    /* Either magic will do, so that damage to one of them is reported as damage. */
    if (status == 0)
        status = starts_with(folder, TF_HEADER_FILE, TF_HEADER_MAGIC, error);
    if (status == 0)
        status = starts_with(folder, TF_EVENTS_FILE, TF_FRAME_MAGIC, error);
    if (status == 0)
        return explain_absence(folder, error);
    return status < 0 ? status : 0;
}

static int remove_if_stored(const char *name, void *folder, struct tracefmt_error *error) {
    struct tracefmt_content content;
    return tf_content_parse(name, &content) || tf_patch_parse(name, &content)
               ? tf_folder_remove_file(folder, name, error)
               : 0;
}

int tf_trace_empty(const struct tf_folder *folder, struct tracefmt_error *error) {
    /* The header goes last, so a removal that is cut short can be run again. */
    static const char *const names[] = {TRACEFMT_MESSAGES, TRACEFMT_CHECKPOINTS, TF_PARTIAL_FILE,
                                        TF_INDEX_FILE,     TF_SUMMARY_FILE,      TF_WINDOW_FILE,
                                        TF_EVENTS_FILE,    TF_HEADER_FILE};
    int status = tf_packed_remove(folder, error);
    if (status == 0)
        status = tf_snapshots_remove(folder, TF_SNAPSHOTS_FOLDER, error);
    if (status == 0)
        status = tf_ring_remove(folder, error);
    if (status == 0)
        status = tf_folder_each(folder, remove_if_stored, (void *)folder, error);
    for (size_t i = 0; status == 0 && i < sizeof names / sizeof *names; i++)
        status = tf_folder_remove_file(folder, names[i], error);
    return status;
}

int tf_trace_open_locked(struct tf_folder *folder, const char *path, int *lock,
                         struct tracefmt_error *error) {
    *lock = -1;
    int status = tf_trace_open(folder, path, error);
    if (status < 0 && !(status == -ENOENT && was_cut_off_at_once(folder)))
        return status;
    uint64_t size;
    struct tracefmt_error ignored;
    *lock = tf_folder_open_file(folder, TF_EVENTS_FILE, &size, &ignored);
    /* NFS gives an exclusive lock only to a writer. A shared one still finds a recording. */
    if (*lock >= 0 && flock(*lock, LOCK_EX | LOCK_NB) < 0 &&
        (errno == EWOULDBLOCK || (flock(*lock, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK)))
        return tf_fail(error, EBUSY,
                       "%s is still being recorded, packed or indexed; let that end first", path);
    return 0;
}

bool tf_trace_is_recording(const struct tf_folder *folder) {
    uint64_t size;
    struct tracefmt_error ignored;
    if (tf_folder_has(folder, TF_SUMMARY_FILE))
        return false;
    int fd = tf_folder_open_file(folder, TF_EVENTS_FILE, &size, &ignored);
    bool is_locked = fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK;
    if (fd >= 0)
        close(fd);
    return is_locked;
}

static int remove_folder(const char *path, struct tracefmt_error *error) {
    char *real_path = realpath(path, NULL); /* rmdir takes neither "." nor a symbolic link. */
    int status = 0;
    if (!real_path || rmdir(real_path) < 0)
        status = errno == ENOTEMPTY
                     ? tf_fail(error, ENOTEMPTY,
                               "removed the trace in %s, but kept the folder: it holds other files",
                               path)
                     : tf_fail_errno(error, "cannot remove the folder %s", path);
    free(real_path);
    return status;
}

int tracefmt_remove(const char *path, struct tracefmt_error *error) {
    struct tf_folder folder;
    int lock, status = tf_trace_open_locked(&folder, path, &lock, error);
    if (status == 0)
        status = tf_trace_empty(&folder, error);
    if (lock >= 0)
        close(lock);
    tf_folder_close(&folder);
    return status < 0 ? status : remove_folder(path, error);
}
