#include "replay/echo.h"

#include <errno.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/error.h"
#include "base/progress.h"

int echo_show(struct echo *echo, struct shown *shown, bool marks, struct utterance utterance,
              const char *bytes) {
    int fd = utterance.fd;
    size_t size = utterance.size;
    uint64_t known = shown ? shown->bytes - echo->bytes : 0;
    bool is_marked = marks && !known && !utterance.goes_on && !echo->mid_line[fd];
    if (size > 0)
        echo->mid_line[fd] = bytes[size - 1] != '\n';
    echo->bytes += size;
    if (shown)
        shown->bytes = MAX(shown->bytes, echo->bytes);
    bytes += MIN(known, size);
    size -= MIN(known, size);
    progress_make_way(fd, bytes, size);
    if (is_marked)
        dprintf(fd, "[reprise %u %lu]", utterance.process, utterance.event);
    while (size > 0) {
        ssize_t written = write(fd, bytes, size);
        if (written < 0 && errno != EINTR && errno != EAGAIN)
            return error_from_errno("cannot write the program's output");
        bytes += written > 0 ? written : 0;
        size -= written > 0 ? written : 0;
    }
    return 0;
}
