// To calls that pass over them, reprise's addresses are holes.
// flags: -static
// counters: soft none pmu step>soft soft>step
// slow: step>soft soft>step
#include "addresses.h"

static bool is_writable(char *page) {
    return syscall(SYS_getrandom, page, 1, 0) == 1;
}

static void sweep(char *start, size_t size) {
    char *below = map_at(start - PAGE, PAGE, MAP_FIXED),
         *above = map_at(start + size, PAGE, MAP_FIXED);
    size_t all = size + 2L * PAGE;
    *below = *above = 1;
    CHECK_FAILS(madvise(below, all, -1), EINVAL);
    CHECK_FAILS(madvise(below, all, MADV_DONTNEED), ENOMEM);
    CHECK(*below == 0 && *above == 0);

    CHECK_FAILS(mprotect(start, size, PROT_NONE), ENOMEM);
    CHECK_FAILS(mprotect(below + 1, all, PROT_NONE), EINVAL);
    CHECK_FAILS(mprotect(below, all, PROT_READ), ENOMEM);
    CHECK(!is_writable(below) && is_writable(above));
    CHECK(mprotect(below, PAGE, READ_WRITE) == 0);

    CHECK_FAILS(munmap(below + 1, all), EINVAL);
    CHECK_FAILS(munmap(below, 1L << 60), EINVAL);
    CHECK(munmap(start, size) == 0 && is_writable(below) && is_writable(above));
    CHECK(munmap(below, all) == 0 && !is_writable(below) && !is_writable(above));
    use_page(map_at(above, PAGE, MAP_FIXED_NOREPLACE));
}

int main(void) {
    run_new_code();
    sweep(LOW_RANGE, 82 * MIB);
    sweep(OWN_UNIT, GIB + 64 * MIB);
    sweep(SCRATCH, 32 * GIB);
    use_page(map_at(LOW_STUBS, PAGE, MAP_FIXED));
    sweep(FIRST_BLOCK, 4 * GIB);
}
