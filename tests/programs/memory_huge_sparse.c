// Maps a terabyte of nothing, a sparse file of 64 GiB and /dev/zero, and moves and grows mappings.
#include <linux/falloc.h>
#include <sys/resource.h>

#include "support.h"

#define GIB (1UL << 30)

static int descend(int depth) {
    volatile char frame[PAGE];
    frame[0] = 1;
    return depth ? descend(depth - 1) + frame[0] : 0;
}

int main(void) {
    char *reserve = map(1024 * GIB, PROT_NONE, MAP_PRIVATE | MAP_NORESERVE, -1);
    CHECK(mprotect(reserve + 512 * GIB, PAGE, READ_WRITE) == 0);
    reserve[512 * GIB] = 'r';
    char *moved = mremap(reserve + 512 * GIB, PAGE, GIB, MREMAP_MAYMOVE);
    CHECK(moved != MAP_FAILED && moved[0] == 'r' && moved[GIB - 1] == 0);

    int fd = create_file("sparse", 's', 1);
    CHECK(pwrite(fd, "m", 1, 32 * GIB) == 1 && ftruncate(fd, 64 * GIB) == 0);
    char *view = map(64 * GIB, READ_WRITE, MAP_SHARED, fd);
    CHECK(view[0] == 's' && view[GIB] == 0 && view[32 * GIB] == 'm');
    view[64 * GIB - 1] = 'e';
    if (fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, GIB, 62 * GIB) == 0)
        CHECK(view[32 * GIB] == 0);
    char *alias = mremap(view + 63 * GIB, 0, GIB, MREMAP_MAYMOVE);
    CHECK(alias != MAP_FAILED && alias[GIB - 1] == 'e');

    char *zeros = map(GIB, READ_WRITE, MAP_PRIVATE, open("/dev/zero", O_RDWR));
    CHECK(zeros[GIB / 2]++ == 0);

    struct rlimit stack;
    CHECK(getrlimit(RLIMIT_STACK, &stack) == 0);
    stack.rlim_cur = 32 << 20;
    if (setrlimit(RLIMIT_STACK, &stack) == 0)
        CHECK(descend(5000) == 5000);
    printf("%p %p\n", moved, alias);
}
