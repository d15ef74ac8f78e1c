/* kernel_file.h: reads the short text files of /proc and /sys.
 * A missing file is an ordinary answer there, so nothing here leaves an error message. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* Stores the start of the file, without its last newline and with a NUL after it. Returns the
 * length, or a negative errno and an empty text. */
ssize_t kernel_file_read(char *text, size_t size, const char *path_format, ...)
    __attribute__((format(printf, 3, 4)));

/* Whether the file exists and starts with a decimal number. */
bool kernel_file_number(const char *path, long *number);

/* What follows "FIELD:" in /proc/TID/status. False if the thread or the field does not exist. */
bool kernel_status_text(pid_t tid, const char *field, char *text, size_t size);

/* The same as a decimal number, or -1. */
long kernel_status_number(pid_t tid, const char *field);
