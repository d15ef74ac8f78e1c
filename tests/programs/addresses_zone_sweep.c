// Natively its code lies above the zone, so calls that sweep all of that leave the code alone.
// flags: -pie -fPIE
#include "addresses.h"

static int changed;

static void sweep(void) {
    const size_t size = 272 * GIB;
    char *first = map_at(ZONE, PAGE, 0), *last = map_at(ZONE + size - PAGE, PAGE, 0);
    changed = 1;
    *first = *last = 1;
    CHECK_FAILS(madvise(ZONE, size, MADV_DONTNEED), ENOMEM);
    CHECK(*(volatile int *)&changed && !*first && !*last);
    CHECK_FAILS(mprotect(ZONE, size, PROT_NONE), ENOMEM);
    CHECK(munmap(ZONE, size) == 0);
    use_page(map_at(last, PAGE, MAP_FIXED_NOREPLACE));
    CHECK(munmap(last, PAGE) == 0);
}

int main(void) {
    sweep();
    use_page(map_at(LOW_DATA, PAGE, MAP_FIXED));
    sweep();
}
