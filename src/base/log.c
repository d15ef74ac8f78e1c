#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/progress.h"
#include "base/text.h"
#include "base/vec.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static VEC(char) queue; /* Lines, of which the first may be partly out. */
static bool may_wait = true;
static char *terminal_path, *file_path;

static int open_outlet(void) {
    int flags = O_WRONLY | O_APPEND | O_NOCTTY | O_NONBLOCK | O_CLOEXEC;
    int fd = terminal_path ? open(terminal_path, flags) : -1;
    return fd >= 0 ? fd : open(file_path, flags | O_CREAT | O_NOFOLLOW, 0600);
}

/* Returns how many bytes are done with. Those that can never be written count too. */
static size_t write_lines(int fd) {
    size_t done = 0;
    while (done < queue.count) {
        const char *line = queue.items + done, *end = memchr(line, '\n', queue.count - done);
        bool has_room = poll(&(struct pollfd){fd, POLLOUT, 0}, 1, may_wait ? -1 : 0) != 0;
        ssize_t written = has_room ? write(fd, line, end + 1 - line) : 0;
        if (written < 0 && errno != EINTR && errno != EAGAIN)
            return queue.count;
        if (written > 0)
            done += written;
        else if (!may_wait)
            break;
    }
    return done;
}

bool log_flush(void) {
    pthread_mutex_lock(&lock);
    if (queue.count > 0) {
        AUTO_CLOSE int outlet = file_path ? open_outlet() : -1;
        vec_remove(&queue, 0, write_lines(outlet >= 0 ? outlet : STDERR_FILENO));
    }
    bool is_empty = queue.count == 0;
    if (is_empty)
        vec_free(&queue);
    pthread_mutex_unlock(&lock);
    return is_empty;
}

void log_allow_waiting(bool is_allowed) {
    may_wait = is_allowed;
    log_flush();
}

void log_divert(char *terminal, char *file) {
    terminal_path = terminal;
    file_path = file;
}

static void add_lines(const char *lines, size_t size) {
    if (fileno(stderr) != STDERR_FILENO) { /* Someone collects the messages. */
        fwrite(lines, 1, size, stderr);
        return;
    }
    pthread_mutex_lock(&lock);
    memcpy(vec_extend(&queue, size), lines, size);
    pthread_mutex_unlock(&lock);
}

static void add_line(const char *text) {
    AUTO_FREE char *line = alloc_printf("reprise: %s\n", text);
    add_lines(line, strlen(line));
}

void log_relay(const char *lines, size_t size) {
    const char *last = memrchr(lines, '\n', size);
    progress_clear();
    if (last)
        add_lines(lines, last + 1 - lines);
    log_flush();
}

void log_message(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *message = alloc_vprintf(format, arguments);
    va_end(arguments);

    progress_clear();
    const char *line = message;
    do {
        const char *end = strchrnul(line, '\n');
        AUTO_FREE char *escaped = text_escape_bytes(line, end - line);
        add_line(escaped);
        line = *end ? end + 1 : end;
    } while (*line);
    log_flush();
}
