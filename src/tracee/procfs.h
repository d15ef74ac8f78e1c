/* procfs.h: what /proc says about a task. */
#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "base/address.h"

/* Fails once any look-up here has failed for want of descriptors or memory. Its answer, such as "no
 * such task", was then a false one, and nothing that follows from it may be kept. */
int procfs_check(void);

/* Opens /proc/TID/NAME. Returns the descriptor, or a negative errno with a message. */
int procfs_open(pid_t tid, int flags, const char *name_format, ...)
    __attribute__((format(printf, 3, 4)));

/* Returns the whole file with a zero byte after it, or NULL. `size` may be NULL. */
char *procfs_read(pid_t tid, const char *name, size_t *size);

/* Returns the target of the link for a descriptor, or of "exe" for -1. Empty if there is none. */
char *procfs_link(pid_t tid, int fd);

/* Returns the folder of the task's descriptors, or NULL. */
DIR *procfs_list_descriptors(pid_t tid);

/* Returns the next entry that is a number, or -1. The folder may be NULL. */
int procfs_next_number(DIR *folder);

/* It gives what the kernel has at hand, and never waits for a file server. */
bool procfs_stat_descriptor(pid_t tid, int fd, struct stat *status);

/* Returns the very descriptor that the process has, with its offset and locks, as one of ours. */
int procfs_take_descriptor(pid_t process, int fd);

/* Whether the descriptor is for a file of any /proc, wherever that is mounted. */
bool procfs_is_file_of(pid_t tid, int fd);

/* Opens `path` as the task would find it from its descriptor `folder`, which may be AT_FDCWD. */
int procfs_open_path(pid_t tid, int folder, const char *path, int flags);

/* The limit on the line of the limits file that starts with `key`. Unlike prlimit, this works for
 * a task that has changed its user. */
struct rlimit procfs_limit(pid_t tid, const char *key);

/* The number on the line that starts with `key`, or 0. */
uint64_t procfs_field(const char *text, const char *key, int base);

/* Field `number` of the stat file's text, counted as in proc(5). */
uint64_t procfs_stat_field(const char *text, int number);

/* 'R', 'S', 'Z' and so on, or 'X' if the task is gone. */
char procfs_state(pid_t tid);

pid_t procfs_process_of(pid_t tid);

/* A descriptor's file offset, and its flags as for open. */
uint64_t procfs_position(pid_t tid, int fd);
int procfs_descriptor_flags(pid_t tid, int fd);

struct procfs_mapping {
    tracee_address start, end;
    uint64_t offset, inode;
    dev_t device;
    int protection;
    bool shared;
    const char *name;
};

/* Parses a line of the maps file, without its newline. False for the other lines of smaps. */
bool procfs_parse_mapping(const char *line, struct procfs_mapping *mapping);

/* Its code, or its data. */
bool procfs_is_vdso_part(const struct procfs_mapping *mapping);

/* Finds the first mapping that ends above `address`. It is given no name. */
bool procfs_find_mapping(pid_t tid, tracee_address address, struct procfs_mapping *mapping);
