/* folder.h: the files of a trace's folder, and plain I/O on them.
 * Every call survives EINTR, opens with O_CLOEXEC, and never follows a link out of the folder.
 * Calls that take no tracefmt_error return -1 and leave errno. */
#pragma once

#include "tracefmt.h"

#include <sys/types.h>

#define TF_HEADER_FILE "header"
#define TF_EVENTS_FILE "events"
#define TF_SUMMARY_FILE "summary"
#define TF_INDEX_FILE "index"
#define TF_PARTIAL_FILE "partial" /* A file on its way to one of the other names. */

struct tf_folder {
    int fd;
    char *path;
    uint64_t identity; /* The header's checksum. It seeds the others, tying them to this trace. */
    char partial[24];  /* For one of several writers: what it has in place of TF_PARTIAL_FILE. */
    bool is_ring;      /* The trace is one, or this is its folder `ring`. */
};

/* The folder needs tf_folder_close even on failure. */
int tf_folder_open(struct tf_folder *folder, const char *path, struct tracefmt_error *error);
void tf_folder_close(struct tf_folder *folder);

/* Calls `visit` with each name in the folder until it returns other than 0. */
typedef int tf_name_visitor(const char *name, void *context, struct tracefmt_error *error);
int tf_folder_each(const struct tf_folder *folder, tf_name_visitor *visit, void *context,
                   struct tracefmt_error *error);

/* Returns a read-only descriptor. A file that is missing or not a regular one is damage. */
int tf_folder_open_file(const struct tf_folder *folder, const char *name, uint64_t *size,
                        struct tracefmt_error *error);

/* The same for a name with slashes, whose own folder is open as `parent`. */
int tf_folder_open_nested(const struct tf_folder *folder, int parent, const char *name,
                          uint64_t *size, struct tracefmt_error *error);

/* A file that is not there is no error. */
int tf_folder_remove_file(const struct tf_folder *folder, const char *name,
                          struct tracefmt_error *error);

bool tf_folder_has(const struct tf_folder *folder, const char *name);

/* Fails if the process may not write a file of that size. */
int tf_folder_check_size(const struct tf_folder *folder, uint64_t size,
                         struct tracefmt_error *error);

/* A file appears whole or not at all: begin returns a descriptor for `size` zero bytes, and then
 * commit names the file or abandon removes it. Both close the descriptor. */
int tf_partial_begin(const struct tf_folder *folder, uint64_t size, mode_t mode,
                     struct tracefmt_error *error);
int tf_partial_commit(const struct tf_folder *folder, int fd, const char *name,
                      struct tracefmt_error *error);
int tf_partial_commit_nested(const struct tf_folder *folder, int fd, int parent, const char *name,
                             struct tracefmt_error *error);
void tf_partial_abandon(const struct tf_folder *folder, int fd);

/* All three, for bytes that are at hand. */
int tf_folder_write_file(const struct tf_folder *folder, const char *name, const void *bytes,
                         size_t size, struct tracefmt_error *error);

/* Returns less than `size` only at the end of the file. */
ssize_t tf_read_at(int fd, void *bytes, size_t size, uint64_t offset);
int tf_write_at(int fd, const void *bytes, size_t size, uint64_t offset);
