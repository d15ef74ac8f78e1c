/* descriptors.h: what the recorder knows about the entries of one descriptor table.
 * An entry is classified on first use, and forgotten when its descriptor is closed or replaced. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/vec.h"

struct descriptor {
    bool classified;
    bool never_blocks; /* A regular file, a directory, a disk or a memory device. */
    bool is_file;
    bool is_fuse_device, is_signalfd;
    mode_t type;     /* The S_IFMT bits. */
    int stream;      /* 1 or 2 if it leads to the recording's stdout or stderr, else 0. */
    pid_t memory_of; /* The PID if it is a /proc/PID/mem, or 0. */
    dev_t device;
    ino_t inode;
};

/* What streams 1 and 2 led to when the program started. */
struct stream_files {
    struct stat of[3];
    bool is_terminal[3];
    int kept[3]; /* Our descriptors for them, which keep their inodes from being used again. */
};

struct descriptors {
    const struct stream_files *streams;
    unsigned users;
    uint64_t stamp; /* Unique to this table, until a descriptor is closed or replaced. */
    VEC(struct descriptor) entries;
    size_t streams_end; /* No entry from here on has a stream. */
};

/* The table of a child of the supervisor. It fills in `streams`, which must outlive its heirs. */
struct descriptors *descriptors_create(struct stream_files *streams);
struct descriptors *descriptors_inherit(struct descriptors *parent, bool shared);
void descriptors_release(struct descriptors *table);

/* All zeros if `fd` is not open in task `tid`. */
struct descriptor descriptors_get(struct descriptors *table, pid_t tid, int fd);

/* The `stream` that is known of `fd`, without a look at what it is now. */
int descriptors_stream(const struct descriptors *table, int fd);

void descriptors_duplicate(struct descriptors *table, int from, int to);
void descriptors_forget(struct descriptors *table, unsigned first, unsigned last);

/* Forgets what exec has closed. */
void descriptors_follow_exec(struct descriptors *table, pid_t tid);

/* Closes the supervisor's own copies of what its child has inherited, apart from the output
 * streams. The other end of a pipe then sees the program close it. */
void descriptors_leave_to_child(void);
