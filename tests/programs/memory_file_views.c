// Changes a file in every way there is, and looks at it through views made before, in two
// processes.
#include <linux/falloc.h>
#include <linux/fs.h>
#include <setjmp.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

#include "support.h"

enum { SIZE = 3 * PAGE, SECOND = PAGE };
static sigjmp_buf recovery;
static volatile char *private_view, *shared_view;
static int expected, changed[2];

static void recover(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
    siglongjmp(recovery, 1);
}

/* -1 past the end of the file. */
static int byte_at(const volatile char *address) {
    if (sigsetjmp(recovery, 1))
        return -1;
    return *address;
}

static int open_file(int flags) {
    int fd = open("data", flags);
    CHECK(fd >= 0);
    return fd;
}

static int other_file(void) {
    int fd = create_file("other", 'b', SIZE);
    CHECK(lseek(fd, 0, SEEK_SET) == 0);
    return fd;
}

/* Each returns what the second page then starts with. */

static int by_pwrite(void) {
    CHECK(pwrite(open_file(O_WRONLY), "b", 1, SECOND) == 1);
    return 'b';
}

static int by_store(void) {
    ((char *)map(SIZE, READ_WRITE, MAP_SHARED, open_file(O_RDWR)))[SECOND] = 'b';
    return 'b';
}

static int by_truncate(void) {
    CHECK(truncate("data", PAGE) == 0);
    return -1;
}

static int by_ftruncate(void) {
    int fd = open_file(O_WRONLY);
    CHECK(ftruncate(fd, PAGE) == 0 && ftruncate(fd, SIZE) == 0);
    return 0;
}

static int by_append(void) {
    by_truncate();
    CHECK(pwritev2(open_file(O_WRONLY), &(struct iovec){"b", 1}, 1, 0, RWF_APPEND) == 1);
    return 'b';
}

static int by_sendfile(void) {
    CHECK(sendfile(open_file(O_WRONLY), other_file(), NULL, SIZE) == SIZE);
    return 'b';
}

static int by_copy(void) {
    CHECK(copy_file_range(other_file(), NULL, open_file(O_WRONLY), &(off_t){SECOND}, 9, 0) == 9);
    return 'b';
}

/* Not every file system can do these two. */
static int by_hole(void) {
    int mode = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
    return fallocate(open_file(O_WRONLY), mode, SECOND, PAGE) == 0 ? 0 : 'a';
}

static int by_clone(void) {
    return ioctl(open_file(O_WRONLY), FICLONE, other_file()) == 0 ? 'b' : 'a';
}

static int by_open(void) {
    open_file(O_WRONLY | O_TRUNC);
    return -1;
}

static void look(void) {
    CHECK(byte_at(private_view + SECOND) == expected && byte_at(shared_view + SECOND) == expected);
    int own = byte_at(private_view);
    CHECK(own == 'p' || (own == -1 && byte_at(shared_view) == -1));
    printf("%d %d\n", expected, own);
}

static void look_when_changed(void) {
    CHECK(read(changed[0], &expected, sizeof expected) == sizeof expected);
    look();
}

int main(void) {
    static int (*const changes[])(void) = {by_pwrite, by_store,    by_truncate, by_ftruncate,
                                           by_append, by_sendfile, by_copy,     by_hole,
                                           by_clone,  by_open};
    handle(SIGBUS, recover, 0);
    CHECK(pipe(changed) == 0);
    for (size_t i = 0; i < 2 * sizeof changes / sizeof *changes; i++) {
        unlink("data");
        close(create_file("data", 'a', SIZE));
        int fd = open_file(i % 2 ? O_RDWR : O_RDONLY);
        private_view = map(SIZE, READ_WRITE, MAP_PRIVATE, fd);
        shared_view = map(SIZE, PROT_READ, MAP_SHARED, fd);
        private_view[0] = 'p';
        CHECK(private_view[SECOND] == 'a');
        pid_t child = start_child(look_when_changed);
        expected = changes[i / 2]();
        CHECK(write(changed[1], &expected, sizeof expected) == sizeof expected);
        CHECK(wait_status(child) == 0);
        look();
        CHECK(munmap((char *)private_view, SIZE) == 0 && munmap((char *)shared_view, SIZE) == 0);
        closefrom(fd); /* So that the next file may get the same inode. */
    }
}
