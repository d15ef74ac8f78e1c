// Maps terabytes of nothing, a sparse file, a System V segment and /dev/zero, and moves mappings.
#include <linux/falloc.h>
#include <sys/shm.h>

#include "support.h"

#define GIB (1UL << 30)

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

    int segment = shmget(IPC_PRIVATE, 64 * GIB, 0600 | SHM_NORESERVE);
    char *attached = shmat(segment, NULL, 0);
    CHECK(shmctl(segment, IPC_RMID, NULL) == 0 && attached != MAP_FAILED && attached[GIB]++ == 0);

    /* One that has content when it is attached keeps its holes. */
    segment = shmget(IPC_PRIVATE, GIB, 0600 | SHM_NORESERVE);
    char *earlier = shmat(segment, NULL, 0);
    CHECK(earlier != MAP_FAILED && earlier[GIB / 2]++ == 0 && shmdt(earlier) == 0);
    char *later = shmat(segment, NULL, 0);
    unsigned char is_resident;
    CHECK(shmctl(segment, IPC_RMID, NULL) == 0 && later != MAP_FAILED && later[GIB / 2] == 1);
    CHECK(mincore(later, PAGE, &is_resident) == 0 && !is_resident);

    /* These do not all fit above the executable. */
    for (int i = 0; i < 6; i++) {
        char *vast = map(12 * 1024 * GIB, PROT_NONE, MAP_PRIVATE | MAP_NORESERVE, -1);
        CHECK(mprotect(vast, PAGE, READ_WRITE) == 0 && vast[0]++ == 0);
    }
    run_new_code();
    printf("%p %p\n", moved, alias);
}
