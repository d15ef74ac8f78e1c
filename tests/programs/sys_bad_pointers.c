// Passes unmapped, read-only and half-mapped buffers, alone and beside a thread, and lengths that a
// result exceeds.
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <time.h>

#include "support.h"

static void try_calls(void) {
    char *pages = map(3 * PAGE, READ_WRITE, MAP_PRIVATE, -1), byte;
    char *read_only = pages, *edge = pages + 2 * PAGE - 8, *hole = pages + 2 * PAGE;
    CHECK(mprotect(read_only, PAGE, PROT_READ) == 0 && mprotect(hole, PAGE, PROT_NONE) == 0);
    int ends[2];
    CHECK(pipe(ends) == 0 && write(ends[1], "x", 1) == 1);
    char *const bad[] = {read_only, hole, (char *)8, (char *)-PAGE, (char *)(1UL << 50)};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        CHECK_FAILS(syscall(SYS_read, ends[0], bad[i], 1), EFAULT);
        CHECK_FAILS(readv(ends[0], &(struct iovec){bad[i], 1}, 1), EFAULT);
        CHECK_FAILS(syscall(SYS_fstat, ends[0], bad[i]), EFAULT);
        CHECK_FAILS(syscall(SYS_clock_gettime, CLOCK_REALTIME, bad[i]), EFAULT);
        CHECK_FAILS(syscall(SYS_poll, bad[i], 1, 1), EFAULT);
        CHECK_FAILS(syscall(SYS_sched_getaffinity, 0, 128, bad[i]), EFAULT);
        if (bad[i] == read_only)
            continue;
        CHECK_FAILS(syscall(SYS_open, bad[i], O_TRUNC), EFAULT);
        CHECK_FAILS(syscall(SYS_execve, bad[i], NULL, NULL), EFAULT);
        CHECK_FAILS(syscall(SYS_writev, STDOUT_FILENO, bad[i], 1), EFAULT);
        CHECK_FAILS(syscall(SYS_setrlimit, 7, bad[i]), EFAULT);
    }
    CHECK(read(ends[0], &byte, 1) == 1 && byte == 'x' && *read_only == 0);

    CHECK_FAILS(syscall(SYS_uname, edge), EFAULT);
    printf("%.8s\n", edge);
    int fd = create_file("data", 'd', PAGE);
    CHECK(syscall(SYS_pread64, fd, edge, 100, 0) == 8 && edge[7] == 'd');

    CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0 && write(ends[1], "0123456789", 10) == 10);
    CHECK(syscall(SYS_recvfrom, ends[0], edge, 4, MSG_TRUNC, NULL, NULL) == 10);
    CHECK(memcmp(edge, "0123dddd", 8) == 0);
}

static void *try_in_thread(void *unused) {
    try_calls();
    return unused;
}

int main(void) {
    try_calls();
    join_thread(start_thread(try_in_thread, NULL));
}
