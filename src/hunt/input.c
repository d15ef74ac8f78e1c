#include "hunt/input.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"

enum { CHUNK_BYTES = 65536 };

#define OWN_INPUT "/proc/self/fd/0"

int hunt_input_open(struct hunt_input *input) {
    struct stat given, nothing;
    *input = (struct hunt_input){0};
    if (isatty(STDIN_FILENO) || fstat(STDIN_FILENO, &given) < 0 ||
        (stat("/dev/null", &nothing) == 0 && S_ISCHR(given.st_mode) &&
         given.st_rdev == nothing.st_rdev)) {
        input->path = "/dev/null";
    } else if (S_ISREG(given.st_mode) && access(OWN_INPUT, R_OK) == 0) {
        input->path = OWN_INPUT;
        input->start = lseek(STDIN_FILENO, 0, SEEK_CUR);
    }
    return input->path ? 0 : file_open_temporary(&input->kept);
}

void hunt_input_close(struct hunt_input *input) {
    if (input->kept)
        fclose(input->kept);
}

int feed_open(const struct hunt_input *input, struct feed *feed) {
    *feed = (struct feed){.fd = -1};
    if (input->path) {
        int fd = open(input->path, O_RDONLY | O_CLOEXEC);
        if (fd < 0)
            return error_from_errno("cannot open standard input again");
        lseek(fd, input->start, SEEK_SET);
        return fd;
    }
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_from_errno("cannot make a pipe");
    fcntl(ends[1], F_SETFL, O_NONBLOCK);
    feed->fd = ends[1];
    return ends[0];
}

void feed_close(struct feed *feed) {
    if (feed->fd >= 0)
        close(feed->fd);
    feed->fd = -1;
}

struct pollfd feed_wanted(const struct hunt_input *input, struct feed *feed) {
    bool has_all = feed->sent == input->kept_size;
    if (has_all && input->has_ended)
        feed_close(feed);
    if (feed->fd >= 0 && has_all)
        return (struct pollfd){STDIN_FILENO, POLLIN, 0};
    return (struct pollfd){feed->fd, POLLOUT, 0};
}

static int keep_more(struct hunt_input *input) {
    char bytes[CHUNK_BYTES];
    ssize_t size = read(STDIN_FILENO, bytes, sizeof bytes);
    if (size <= 0) {
        input->has_ended = size == 0 || (errno != EAGAIN && errno != EINTR);
        return 0;
    }
    if (fwrite(bytes, size, 1, input->kept) != 1 || fflush(input->kept) != 0)
        return error_from_errno("cannot keep standard input for the next run");
    input->kept_size += size;
    return 0;
}

int feed_serve(struct hunt_input *input, struct feed *feed, const struct pollfd *ready) {
    if (!ready->revents)
        return 0;
    /* Another run's feed may have read what was ready. */
    if (ready->events == POLLIN)
        return feed->sent == input->kept_size && !input->has_ended ? keep_more(input) : 0;
    char bytes[CHUNK_BYTES];
    ssize_t size = pread(fileno(input->kept), bytes, sizeof bytes, feed->sent);
    if (size <= 0)
        return error_from_errno("cannot read the kept standard input");
    ssize_t sent = write(feed->fd, bytes, size);
    if (sent > 0)
        feed->sent += sent;
    else if (errno != EAGAIN)
        feed_close(feed);
    return 0;
}
