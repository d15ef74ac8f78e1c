/* shelf.h: keeps any number of files open, whatever the limit on descriptors.
 * The limit is for each table, so when ours fills up, files go to idle threads that have their own.
 * All threads share the shelf. Failures follow error.h. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

/* Takes over `fd`, which is open for `access`, and returns a handle that is not negative. */
int shelf_put(int fd, int access);

/* Returns a new descriptor, whose file offset may or may not be that of the first. */
int shelf_open(int handle, int access);

/* Whether shelf_put and shelf_open each open the file anew, which inotify sees. */
bool shelf_reopens(int handle);

/* As fstat. */
int shelf_stat(int handle, struct stat *status);

/* Closes the file, unless the handle is -1, as it is afterwards. */
void shelf_drop(int *handle);
