// Moves data inside the kernel with sendfile, splice, tee, vmsplice and copy_file_range.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/uio.h>
#include <unistd.h>

#include "check.h"

enum { SIZE = 240 };

static int scratch_file(const char *name) {
    int fd = open(name, O_RDWR | O_CREAT | O_TRUNC, 0600);
    CHECK(fd >= 0 && unlink(name) == 0);
    return fd;
}

int main(void) {
    unsigned char data[SIZE], copy[SIZE];
    int source = scratch_file("source"), target = scratch_file("target"), first[2], second[2];
    CHECK(getentropy(data, SIZE) == 0 && pipe(first) == 0 && pipe(second) == 0);

    loff_t from = 0, to = 0;
    CHECK(vmsplice(first[1], &(struct iovec){data, SIZE}, 1, 0) == SIZE);
    CHECK(tee(first[0], second[1], SIZE, 0) == SIZE);
    CHECK(splice(first[0], NULL, source, &to, SIZE, 0) == SIZE && to == SIZE);
    CHECK(vmsplice(second[0], &(struct iovec){copy, SIZE}, 1, 0) == SIZE);
    CHECK(memcmp(copy, data, SIZE) == 0);

    // The target is mapped, so each copy into it also changes memory.
    CHECK(ftruncate(target, 4096) == 0);
    unsigned char *view = mmap(NULL, 4096, PROT_READ, MAP_SHARED, target, 0);
    CHECK(view != MAP_FAILED && view[0] == 0);

    int skip = data[0] % 100, rest = SIZE - skip;
    off_t offset = skip;
    CHECK(sendfile(target, source, &offset, 1000) == rest && offset == SIZE);
    CHECK(memcmp(view, data + skip, rest) == 0 && lseek(target, 0, SEEK_CUR) == rest);

    to = 1000;
    CHECK(copy_file_range(source, &from, target, &to, rest, 0) == rest);
    CHECK(from == rest && to == 1000 + rest && memcmp(view + 1000, data, rest) == 0);

    from = skip;
    CHECK(splice(source, &from, first[1], NULL, 8, 0) == 8 && from == skip + 8);
    CHECK(splice(first[0], NULL, target, &(loff_t){2000}, 8, 0) == 8);
    CHECK(memcmp(view + 2000, data + skip, 8) == 0);

    printf("offsets %ld %ld %ld, bytes", offset, from, to);
    for (int i = 0; i < 4; i++)
        printf(" %02x%02x%02x%02x", copy[i], view[i], view[1000 + i], view[2000 + i]);
    printf("\n");
    return 0;
}
