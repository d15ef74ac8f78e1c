/* file.h: whole-file and folder chores. Failures follow error.h and name the path. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/types.h>

/* Like mkdir -p. Every folder that it makes gets `mode`. One that root makes in a user's folder
 * belongs to that user, whom it would else lock out. */
int file_make_folders(const char *path, mode_t mode);

/* Whether the folder is another user's, or would be made in one that is. Root's do not count. */
bool file_is_foreign(const char *path);

/* Whether we own the file, and nobody else can write it. */
bool file_is_ours_alone(const struct stat *status);

/* Reads to the end, so it serves /proc too. The caller frees *bytes, which has a zero byte after
 * its *size bytes. `size` may be NULL. */
int file_read_all(const char *path, char **bytes, size_t *size);

/* Returns a read-only descriptor, or -1 with no message. Never opens a device or a FIFO. */
int file_open_regular(const char *path);

/* Makes a nameless file in $TMPDIR, to write and read. No program that reprise starts inherits it.
 */
int file_open_temporary(FILE **file);
