// Sends bytes to its standard output with sendfile, splice, tee and vmsplice, and through
// /dev/stdout.
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "support.h"

static int ends[2];

static void *feed_once_blocked(void *unused) {
    await_state(getpid(), 'S');
    CHECK(write(ends[1], "late\n", 5) == 5);
    return unused;
}

int main(void) {
    static char bytes[64];
    struct stat output;
    CHECK(fstat(STDOUT_FILENO, &output) == 0);
    if (!S_ISFIFO(output.st_mode))
        skip("the output is no pipe");
    CHECK(getrandom(bytes, sizeof bytes, 0) == sizeof bytes && pipe(ends) == 0);
    int fd = create_file("data", 'd', 8);
    CHECK(write(fd, bytes, sizeof bytes) == sizeof bytes && lseek(fd, 4, SEEK_SET) == 4);
    CHECK(sendfile(STDOUT_FILENO, fd, NULL, 10) == 10);
    CHECK(sendfile(dup(STDOUT_FILENO), fd, &(off_t){20}, 10) == 10);
    CHECK(splice(fd, &(off_t){30}, STDOUT_FILENO, NULL, 10, 0) == 10);
    CHECK(write(ends[1], bytes, 16) == 16 && tee(ends[0], STDOUT_FILENO, 100, 0) == 16);
    CHECK(splice(ends[0], NULL, STDOUT_FILENO, NULL, 100, 0) == 16);
    CHECK_FAILS(splice(ends[0], NULL, STDOUT_FILENO, NULL, 100, SPLICE_F_NONBLOCK), EAGAIN);
    start_thread(feed_once_blocked, NULL);
    CHECK(splice(ends[0], NULL, STDOUT_FILENO, NULL, 100, 0) == 5);
    CHECK(vmsplice(STDOUT_FILENO, &(struct iovec){bytes, sizeof bytes}, 1, 0) == sizeof bytes);
    CHECK(write(open("/dev/stdout", O_WRONLY), bytes, 8) == 8);
}
