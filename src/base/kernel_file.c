#include "base/kernel_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"

ssize_t kernel_file_read(char *text, size_t size, const char *path_format, ...) {
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, path_format);
    vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);

    text[0] = '\0';
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : TEMP_FAILURE_RETRY(read(fd, text, size - 1));
    if (length < 0)
        return -errno;
    if (length > 0 && text[length - 1] == '\n')
        length--;
    text[length] = '\0';
    return length;
}

bool kernel_file_number(const char *path, long *number) {
    char text[32], *end;
    kernel_file_read(text, sizeof text, "%s", path);
    *number = strtol(text, &end, 10);
    return end != text;
}

bool kernel_status_text(pid_t tid, const char *field, char *text, size_t size) {
    char status[8192], label[64];
    kernel_file_read(status, sizeof status, "/proc/%d/status", tid);
    /* The kernel escapes newlines in the thread's name, so a name cannot pose as a field. */
    int label_length = snprintf(label, sizeof label, "\n%s:\t", field);
    const char *line = strstr(status, label);
    if (!line)
        return false;
    const char *value = line + label_length;
    snprintf(text, size, "%.*s", (int)strcspn(value, "\n"), value);
    return true;
}

long kernel_status_number(pid_t tid, const char *field) {
    char text[32];
    return kernel_status_text(tid, field, text, sizeof text) ? strtol(text, NULL, 10) : -1;
}
