// Moves random bytes through a file with plain, positioned and vectored reads and writes.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "check.h"

int main(void) {
    unsigned char data[200], head[30], tail[300];
    CHECK(getentropy(data, sizeof data) == 0);
    int fd = open("data", O_RDWR | O_CREAT | O_TRUNC, 0600);
    CHECK(fd >= 0);

    struct iovec out[] = {{data, 7}, {NULL, 0}, {data + 7, 93}};
    struct iovec more[] = {{data + 100, 1}, {data + 101, 49}};
    CHECK(writev(fd, out, 3) == 100);
    CHECK(pwritev2(fd, more, 2, 100, 0) == 50);
    CHECK(pwrite(fd, data + 150, 50, 150) == 50);
    CHECK(lseek(fd, 0, SEEK_CUR) == 100 && lseek(fd, 0, SEEK_SET) == 0);

    // The file ends part-way through the second buffer, whose remainder must stay untouched.
    struct iovec in[] = {{head, sizeof head}, {tail, sizeof tail}};
    memset(tail, 0xee, sizeof tail);
    CHECK(readv(fd, in, 2) == 200);
    CHECK(memcmp(head, data, 30) == 0 && memcmp(tail, data + 30, 170) == 0);
    CHECK(tail[170] == 0xee && tail[299] == 0xee);
    CHECK(read(fd, head, 1) == 0);

    int offset = data[0] % 100;
    CHECK(preadv2(fd, in, 2, offset, 0) == 200 - offset);
    CHECK(memcmp(tail, data + offset + 30, 170 - offset) == 0);
    unsigned long word;
    CHECK(pread(fd, &word, 8, offset) == 8 && memcmp(&word, data + offset, 8) == 0);

    struct stat plain;
    struct statx extended;
    CHECK(fstat(fd, &plain) == 0 && plain.st_size == 200);
    CHECK(statx(AT_FDCWD, "data", 0, STATX_BASIC_STATS, &extended) == 0);
    CHECK(extended.stx_ino == plain.st_ino && extended.stx_size == 200);
    printf("offset %d holds %016lx, then %02x %02x\n", offset, word, head[29], tail[0]);
    printf("inode %lu, modified %ld.%09ld\n", plain.st_ino, plain.st_mtime, plain.st_mtim.tv_nsec);
    CHECK(unlink("data") == 0);
    return 0;
}
