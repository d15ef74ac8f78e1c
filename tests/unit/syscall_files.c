/* The table's claims about files, pipes and waiting for descriptors. */
#include "syscall_support.h"

#include <linux/fiemap.h>
#include <linux/fs.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <termios.h>

static const char TEXT[] = "abcdefghijklmnopqrstuvwxyz";

static int text_file(void) {
    put_file("file", TEXT, 26);
    return WORKS(openat, AT_FDCWD, "file", O_RDWR);
}

/* Returns the pipe's two ends. */
static int *pipe_holding(size_t size) {
    int *ends = NEW(int[2])[0];
    WORKS(pipe2, ends, O_CLOEXEC);
    GIVES(size, write, ends[1], TEXT, size);
    return ends;
}

static void reads_write_as_much_as_they_return(void **state) {
    int fd = text_file();
    char *buffer = space(100);
    GIVES(26, read, fd, buffer, 100);
    assert_int_equal(written_at(buffer), 26);
    assert_memory_equal(buffer, TEXT, 26);
    GIVES(0, read, fd, buffer, 100);
    assert_int_equal(written_at(buffer), 0);
    GIVES(-EBADF, read, -1, buffer, 100);
    assert_int_equal(written_at(buffer), 0);
    GIVES(6, pread64, fd, space(100), 100, 20);
    GIVES(5, getrandom, space(5), 5, 0);

    char *first = space(3), *second = space(40), *third = space(9);
    struct iovec *pieces = *COPY(struct iovec[4], {first, 3}, {NULL, 0}, {second, 40}, {third, 9});
    GIVES(26, preadv, fd, pieces, 4, 0);
    assert_int_equal(written_at(pieces), 0);
    assert_int_equal(written_at(first), 3);
    assert_int_equal(written_at(second), 23);
    assert_int_equal(written_at(third), 0);
    assert_memory_equal(second, TEXT + 3, 23);
    GIVES(2, preadv2, fd, pieces, 4, 24, 0, 0);
    GIVES(7, readv, pipe_holding(7)[0], pieces, 4);
    GIVES(-EINVAL, readv, fd, pieces, 1025);
    MAY_FAIL(process_vm_readv, getpid(), pieces, 4, (&(struct iovec){(void *)TEXT, 9}), 1, 0);
}

static void bad_pointers_and_absurd_counts_are_survived(void **state) {
    int fd = text_file();
    GIVES(-EFAULT, pread64, fd, NULL, 10, 0);
    GIVES(-EFAULT, pread64, fd, UNMAPPED, 10, 0);
    GIVES(-EFAULT, pread64, fd, UINT64_MAX - 3, 10, 0);
    GIVES(-EFAULT, readv, fd, UNMAPPED, 2);
    GIVES(-EFAULT, readv, fd, memset(space_at_end(16), 0, 16), 2);
    MAY_FAIL(pread64, fd, space(100), SIZE_MAX, 0);
    MAY_FAIL(pread64, fd, space(100), 1ul << 32, 0);
    MAY_FAIL(pread64, fd, space_at_end(10), 26, 0);
    MAY_FAIL(read, pipe_holding(26)[0], space_at_end(10), 26);
    GIVES(-EFAULT, fstat, fd, space_at_end(100));
    GIVES(-EFAULT, pipe, space_at_end(4));
    GIVES(-EINVAL, poll, space(8), UINT32_MAX, 0);
    GIVES(-EINVAL, select, -1, space(8), NULL, NULL, NULL);
    GIVES(-EINVAL, readlink, "file", space(8), -1);
    assert_int_equal(plan.buffers.count, 0);
}

static void metadata(void **state) {
    int fd = text_file(), folder = WORKS(open, ".", O_RDONLY);
    WORKS(symlink, "file", "link");
    WORKS(stat, "link", NEW(struct stat));
    WORKS(lstat, "link", NEW(struct stat));
    WORKS(fstat, fd, NEW(struct stat));
    WORKS(newfstatat, AT_FDCWD, "file", NEW(struct stat), 0);
    GIVES(-ENOENT, stat, "missing", NEW(struct stat));
    WORKS(statx, AT_FDCWD, "file", 0, STATX_ALL, NEW(struct statx));
    WORKS(statfs, ".", NEW(struct statfs));
    WORKS(fstatfs, fd, NEW(struct statfs));
    MAY_FAIL(ustat, stat_of(".").st_dev, space(64));
    MAY_FAIL(ioctl, fd, _IOR(0x15, 0, char[17]), space(64));
    assert_string_equal(plan.operation, "FS_IOC_GETFSUUID");
    MAY_FAIL(ioctl, fd, _IOR(0x15, 1, char[129]), space(256));
    MAY_FAIL(cachestat, fd, ((uint64_t[]){0, 0}), space(64), 0);
    MAY_FAIL(file_getattr, AT_FDCWD, "file", space(64), 64, 0);
    GIVES(4, readlink, "link", space(100), 100);
    GIVES(2, readlinkat, AT_FDCWD, "link", space(2), 0xffffffff00000002);
    WORKS(getcwd, space(PATH_MAX), PATH_MAX);
    GIVES(-ERANGE, getcwd, space(1), 1);
    WORKS(getdents64, folder, space(1000), 1000);
    WORKS(lseek, folder, 0, SEEK_SET);
    WORKS(getdents, folder, space(1000), 1000);
    WORKS(lseek, folder, 0, SEEK_SET);
    GIVES(-EINVAL, getdents64, folder, space(8), 8);

    struct file_handle *handle = space(sizeof *handle + MAX_HANDLE_SZ);
    handle->handle_bytes = 0;
    if (MAY_FAIL(name_to_handle_at, AT_FDCWD, "file", handle, NEW(int), 0) == -EOVERFLOW)
        MAY_FAIL(name_to_handle_at, AT_FDCWD, "file", handle, NEW(int), 0);

    int watcher = WORKS(inotify_init1, IN_NONBLOCK);
    WORKS(inotify_add_watch, watcher, ".", IN_CREATE);
    WORKS(mkdir, "folder", 0700);
    WORKS(read, watcher, space(1000), 1000);
}

static void extended_attributes(void **state) {
    int fd = text_file();
    if (MAY_FAIL(fsetxattr, fd, "user.name", TEXT, 10, 0) < 0)
        skip();
    GIVES(10, getxattr, "file", "user.name", space(100), 100);
    GIVES(10, lgetxattr, "file", "user.name", space(100), 0);
    GIVES(-ERANGE, fgetxattr, fd, "user.name", space(100), 5);
    WORKS(listxattr, "file", space(1000), 1000);
    WORKS(llistxattr, "file", space(1000), 1000);
    WORKS(flistxattr, fd, space(1000), 1000);
    MAY_FAIL(listxattrat, AT_FDCWD, "file", 0, space(1000), 1000);
    char *value = space(100);
    uint64_t *request = *COPY(uint64_t[2], (uintptr_t)value, 100);
    if (MAY_FAIL(getxattrat, AT_FDCWD, "file", 0, "user.name", request, 16) == 10)
        assert_int_equal(written_at(value), 10);
}

static void transfers_update_their_offsets(void **state) {
    int fd = text_file(), *ends = pipe_holding(0), copy = WORKS(creat, "copy", 0600);
    int64_t *offset = COPY(int64_t, 2);
    GIVES(5, sendfile, ends[1], fd, offset, 5);
    GIVES(5, splice, fd, offset, ends[1], NULL, 5, 0);
    GIVES(5, splice, ends[0], NULL, copy, offset, 5, 0);
    assert_int_equal(*offset, 17);
    MAY_FAIL(copy_file_range, fd, offset, copy, COPY(int64_t, 0), 5, 0);
    GIVES(5, vmsplice, ends[0], COPY(struct iovec, space(20), 20), 1, 0);
    assert_true(plan.buffers.items[1].in_place);
}

static void fcntl_operations(void **state) {
    int fd = text_file();
    WORKS(fcntl, fd, F_GETFL);
    assert_false(plan.blocks);
    WORKS(fcntl, fd, F_OFD_SETLKW, COPY(struct flock, .l_type = F_WRLCK, .l_len = 5));
    assert_true(plan.blocks);
    int other = WORKS(open, "file", O_RDWR);
    WORKS(fcntl, other, F_GETLK, COPY(struct flock, .l_type = F_WRLCK));
    WORKS(fcntl, other, F_OFD_GETLK, COPY(struct flock, .l_type = F_WRLCK));
    WORKS(fcntl, fd, F_GETOWN_EX, NEW(struct f_owner_ex));
    MAY_FAIL(fcntl, fd, F_GET_RW_HINT, space(16));
    MAY_FAIL(fcntl, fd, 17, space(16));
}

static void file_requests(void **state) {
    int fd = text_file();
    WORKS(fsync, fd);
    WORKS(ioctl, fd, FIONREAD, NEW(int));
    WORKS(ioctl, fd, FIOQSIZE, NEW(int64_t));
    MAY_FAIL(ioctl, fd, FIGETBSZ, NEW(long));
    MAY_FAIL(ioctl, fd, FS_IOC_GETFLAGS, NEW(long));
    MAY_FAIL(ioctl, fd, FS_IOC_GETVERSION, NEW(long));
    MAY_FAIL(ioctl, fd, FS_IOC_FSGETXATTR, NEW(struct fsxattr));
    MAY_FAIL(ioctl, fd, FS_IOC_GETFSLABEL, space(FSLABEL_MAX));
    struct fiemap *map = space(sizeof *map + 4 * sizeof(struct fiemap_extent));
    *map = (struct fiemap){.fm_length = FIEMAP_MAX_OFFSET, .fm_extent_count = 4};
    MAY_FAIL(ioctl, fd, FS_IOC_FIEMAP, map);
    assert_false(plan.guessed);

    /* This one has no row, so its size bits must do. */
    MAY_FAIL(ioctl, fd, _IOR(0xee, 0, char[17]), space(17));
    assert_true(plan.guessed);
    assert_int_equal(plan.buffers.items[0].capacity, 17);

    void *output = space(100);
    MAY_FAIL(ioctl, fd, _IOWR(0xee, 1, void *[2]), COPY(void *[2], NULL, output));
    assert_true(written_at(output) >= 100);
}

static void terminal_requests(void **state) {
    int master = posix_openpt(O_RDWR | O_NOCTTY);
    if (master < 0)
        skip();
    WORKS(ioctl, master, TIOCSPTLCK, COPY(int, 0));
    int terminal = WORKS(open, ptsname(master), O_RDWR | O_NOCTTY);
    static const uint32_t requests[] = {
        TCGETS,       TCGETA,         TIOCGWINSZ,
        TIOCGETD,     TIOCOUTQ,       TIOCGPTN,
        TIOCGDEV,     TIOCGPKT,       FIONREAD,
        TIOCGPGRP,    TIOCGPTLCK,     TIOCGEXCL,
        TIOCGSOFTCAR, TIOCGLCKTRMIOS, _IOR('T', 0x2a, char[44]), /* TCGETS2 */
    };
    for (size_t i = 0; i < ARRAY_LENGTH(requests); i++) {
        WORKS(ioctl, master, requests[i], space(100));
        assert_false(plan.guessed || plan.blocks);
    }
    /* C passes requests with the top bit set as negative ints. */
    WORKS(ioctl, master, (int)TIOCGPTN, space(100));
    assert_false(plan.guessed);
    void *modes = space(100);
    WORKS(ioctl, terminal, TCGETS, modes);
    WORKS(ioctl, terminal, TCSETSW, modes);
    assert_true(plan.blocks);
    GIVES(3, write, master, "hi\n", 3);
    GIVES(3, read, terminal, space(100), 100);
}

static void readiness(void **state) {
    int *full = pipe_holding(1), *empty = pipe_holding(0);
    struct pollfd *watched = *COPY(struct pollfd[2], {full[0], POLLIN, 7}, {empty[0], POLLIN, 7});
    GIVES(1, poll, watched, 2, -1);
    assert_true(watched[0].revents == POLLIN && watched[1].revents == 0);
    GIVES(0, poll, watched + 1, 1, 0);
    assert_false(plan.blocks);
    GIVES(1, ppoll, watched, 2, COPY(struct timespec, 5, 0), NULL, 8);

    int epoll = WORKS(epoll_create1, 0);
    WORKS(epoll_ctl, epoll, EPOLL_CTL_ADD, full[0], COPY(struct epoll_event, .events = EPOLLIN));
    void *events = space(100);
    GIVES(1, epoll_wait, epoll, events, 8, -1);
    assert_int_equal(written_at(events), 12);
    GIVES(1, epoll_pwait, epoll, space(100), 8, -1, NULL, 8);
    MAY_FAIL(epoll_pwait2, epoll, space(100), 8, NULL, NULL, 8);
    GIVES(-EINVAL, epoll_wait, epoll, space(100), -1, 0);

    fd_set *set = COPY(fd_set, {0});
    FD_SET(full[0], set);
    FD_SET(empty[0], set);
    GIVES(1, select, empty[0] + 1, set, NULL, COPY(fd_set, {0}), COPY(struct timeval, 5, 0));
    assert_false(FD_ISSET(empty[0], set));
    GIVES(1, pselect6, FD_SETSIZE, set, NULL, NULL, COPY(struct timespec, 5, 0), NULL);
}

static void select_goes_beyond_fd_setsize(void **state) {
    enum { HIGH = FD_SETSIZE + 64 };
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    if (dup2(pipe_holding(0)[0], HIGH) != HIGH)
        skip();
    uint64_t *set = *COPY(uint64_t[HIGH / 64 + 1], [HIGH / 64] = 1);
    GIVES(0, select, HIGH + 1, set, NULL, NULL, COPY(struct timeval, 0, 1));
    assert_int_equal(set[HIGH / 64], 0);
    assert_int_equal(written_at(set), HIGH / 8 + 8);
}

static void interrupted_waits(void **state) {
    int fd = pipe_holding(0)[0];
    keep_interrupting();
    char *buffer = space(10);
    GIVES(-EINTR, read, fd, buffer, 10);
    assert_int_equal(written_at(buffer), 0);
    struct pollfd *watched = COPY(struct pollfd, fd, POLLIN, 7);
    GIVES(-EINTR, poll, watched, 1, -1);
    assert_int_equal(watched->revents, 0);
    struct timespec *left = COPY(struct timespec, 50, 0);
    GIVES(-EINTR, ppoll, COPY(struct pollfd, fd, POLLIN, 7), 1, left, NULL, 8);
    assert_true(left->tv_sec < 50);
    fd_set *set = COPY(fd_set, {0});
    FD_SET(fd, set);
    GIVES(-EINTR, select, fd + 1, set, NULL, NULL, COPY(struct timeval, 50, 0));
    GIVES(-EINTR, pselect6, fd + 1, set, NULL, NULL, COPY(struct timespec, 50, 0), NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_OF_CALLS(reads_write_as_much_as_they_return),
        TEST_OF_CALLS(bad_pointers_and_absurd_counts_are_survived),
        TEST_OF_CALLS(metadata),
        TEST_OF_CALLS(extended_attributes),
        TEST_OF_CALLS(transfers_update_their_offsets),
        TEST_OF_CALLS(fcntl_operations),
        TEST_OF_CALLS(file_requests),
        TEST_OF_CALLS(terminal_requests),
        TEST_OF_CALLS(readiness),
        TEST_OF_CALLS(select_goes_beyond_fd_setsize),
        TEST_OF_CALLS(interrupted_waits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
