// Reserves more than half of the largest gap, by mmap and by mremap.
// flags: -pie -fPIE
#include "addresses.h"

int main(void) {
    const size_t size = 70 * 1024 * GIB;
    char *start = map(size, PROT_NONE, MAP_PRIVATE | MAP_NORESERVE, -1);
    CHECK(mprotect(start + size - PAGE, PAGE, READ_WRITE) == 0);
    use_page(start + size - PAGE);
    CHECK(munmap(start, size) == 0);

    char *small = map(PAGE, READ_WRITE, MAP_PRIVATE | MAP_NORESERVE, -1);
    *small = 7;
    CHECK(mprotect(small, PAGE, PROT_READ) == 0);
    start = mremap(small, PAGE, size, MREMAP_MAYMOVE);
    CHECK(start != MAP_FAILED && *start == 7 && start[size - 1] == 0);
    run_new_code();
    CHECK(munmap(start, size) == 0);
}
