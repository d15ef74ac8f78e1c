#include "tracee/descriptors.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/alloc.h"
#include "tracee/procfs.h"

enum { MEMORY_DEVICES = 1, TERMINAL_ALIASES = 5, MISCELLANEOUS_DEVICES = 10, FUSE_DEVICE = 229 };

static void restamp(struct descriptors *table) {
    static _Atomic uint64_t last_stamp;
    table->stamp = ++last_stamp;
}

static struct descriptor *entry_at(struct descriptors *table, size_t fd) {
    while (table->entries.count <= fd)
        vec_push(&table->entries, (struct descriptor){0});
    return &table->entries.items[fd];
}

static void set_stream(struct descriptors *table, size_t fd, int stream) {
    entry_at(table, fd)->stream = stream;
    if (stream && fd >= table->streams_end)
        table->streams_end = fd + 1;
}

static struct descriptors *make_table(const struct stream_files *streams) {
    struct descriptors *table = alloc_zeroed(sizeof *table);
    table->streams = streams;
    table->users = 1;
    restamp(table);
    return table;
}

struct descriptors *descriptors_create(struct stream_files *streams) {
    struct descriptors *table = make_table(streams);
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
        set_stream(table, stream, stream);
        streams->kept[stream] = stream;
        streams->is_terminal[stream] = isatty(stream);
        if (fstat(stream, &streams->of[stream]) != 0)
            streams->of[stream] = (struct stat){0};
    }
    return table;
}

struct descriptors *descriptors_inherit(struct descriptors *parent, bool shared) {
    if (shared) {
        parent->users++;
        return parent;
    }
    struct descriptors *table = make_table(parent->streams);
    vec_each (entry, &parent->entries)
        vec_push(&table->entries, *entry);
    table->streams_end = parent->streams_end;
    return table;
}

void descriptors_release(struct descriptors *table) {
    if (!table || --table->users > 0)
        return;
    vec_free(&table->entries);
    free(table);
}

/* A pseudo-terminal's number is given out again once both its ends are closed, held or not. */
static bool is_gone(const struct stream_files *streams, int stream) {
    struct stat now;
    return streams->is_terminal[stream] && fstat(streams->kept[stream], &now) == 0 && !now.st_nlink;
}

/* Finds the stream behind a descriptor that the program opened anew, as /dev/stdout or /dev/tty. */
static int stream_of(const struct stream_files *streams, const struct stat *file) {
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
        const struct stat *ours = &streams->of[stream];
        if (ours->st_dev == file->st_dev && ours->st_ino == file->st_ino &&
            !is_gone(streams, stream))
            return stream;
        if (S_ISCHR(file->st_mode) && file->st_rdev == makedev(TERMINAL_ALIASES, 0) &&
            streams->is_terminal[stream])
            return stream;
    }
    return 0;
}

static pid_t memory_owner(pid_t tid, int fd, const struct stat *file) {
    if (file->st_size != 0 || major(file->st_dev) != 0)
        return 0;
    AUTO_FREE char *path = procfs_link(tid, fd);
    if (fnmatch("*/[0-9]*/mem", path, 0) != 0 || !procfs_is_file_of(tid, fd))
        return 0;
    *strrchr(path, '/') = 0;
    return (pid_t)strtol(strrchr(path, '/') + 1, NULL, 10);
}

static bool is_signalfd(pid_t tid, int fd) {
    AUTO_FREE char *path = procfs_link(tid, fd);
    return strcmp(path, "anon_inode:[signalfd]") == 0;
}

struct descriptor descriptors_get(struct descriptors *table, pid_t tid, int fd) {
    if (fd >= 0 && (size_t)fd < table->entries.count && table->entries.items[fd].classified)
        return table->entries.items[fd];
    struct stat file;
    if (fd < 0 || !procfs_stat_descriptor(tid, fd, &file))
        return (struct descriptor){0};
    struct descriptor *entry = entry_at(table, fd);
    bool is_memory_device = S_ISCHR(file.st_mode) && major(file.st_rdev) == MEMORY_DEVICES;
    entry->classified = true;
    entry->type = file.st_mode & S_IFMT;
    entry->is_signalfd = !entry->type && is_signalfd(tid, fd);
    entry->is_file = S_ISREG(file.st_mode);
    entry->is_fuse_device =
        S_ISCHR(file.st_mode) && file.st_rdev == makedev(MISCELLANEOUS_DEVICES, FUSE_DEVICE);
    entry->never_blocks =
        entry->is_file || S_ISDIR(file.st_mode) || S_ISBLK(file.st_mode) || is_memory_device;
    entry->memory_of = entry->is_file ? memory_owner(tid, fd, &file) : 0;
    entry->device = file.st_dev;
    entry->inode = file.st_ino;
    /* If our stdout is /dev/null, the program's own use of /dev/null is still not output. */
    if (!entry->stream && !is_memory_device)
        set_stream(table, fd, stream_of(table->streams, &file));
    return *entry;
}

int descriptors_stream(const struct descriptors *table, int fd) {
    return (size_t)fd < table->entries.count ? table->entries.items[fd].stream : 0;
}

void descriptors_duplicate(struct descriptors *table, int from, int to) {
    struct descriptor copy = *entry_at(table, from);
    *entry_at(table, to) = copy;
    set_stream(table, to, copy.stream);
    restamp(table);
}

void descriptors_forget(struct descriptors *table, unsigned first, unsigned last) {
    restamp(table);
    for (size_t fd = first; fd <= last && fd < table->entries.count; fd++)
        table->entries.items[fd] = (struct descriptor){0};
}

void descriptors_follow_exec(struct descriptors *table, pid_t tid) {
    struct stat file;
    vec_each (entry, &table->entries) {
        int fd = (int)(entry - table->entries.items);
        bool kept = entry->stream && procfs_stat_descriptor(tid, fd, &file);
        *entry = (struct descriptor){.stream = kept ? entry->stream : 0};
    }
}

void descriptors_leave_to_child(void) {
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > STDERR_FILENO && fcntl(fd, F_GETFD) == 0)
            close(fd);
    }
    closedir(folder);
    AUTO_CLOSE int nothing =
        fcntl(STDIN_FILENO, F_GETFD) == 0 ? open("/dev/null", O_RDONLY | O_CLOEXEC) : -1;
    if (nothing >= 0)
        dup2(nothing, STDIN_FILENO);
}
