// Takes reprise's addresses by each call that can name one, in a child each.
// flags: -static
// counters: soft none pmu step>soft soft>step
// slow: step>soft soft>step
#include <sys/shm.h>

#include "addresses.h"

static char *place;

static void map_fixed(void) {
    use_page(map_at(place, PAGE, MAP_FIXED));
}

static void map_without_replacing(void) {
    use_page(map_at(place, PAGE, MAP_FIXED_NOREPLACE));
    CHECK_FAILS(mmap(place, PAGE, 0, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0), EEXIST);
}

static void remap(void) {
    char *page = map(PAGE, READ_WRITE, MAP_PRIVATE, -1);
    page[PAGE - 1] = 7;
    CHECK_FAILS(mremap(place, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, page), EFAULT);
    CHECK(mremap(page, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, place) == place);
    use_page(place);
    CHECK(place[PAGE - 1] == 7);
}

static void attach(void) {
    int id = shmget(IPC_PRIVATE, 2L * PAGE, 0600);
    char *segment = shmat(id, place - PAGE + 1, SHM_RND);
    CHECK(shmctl(id, IPC_RMID, NULL) == 0 && segment == place - PAGE);
    use_page(place);
}

static void grow_in_place(void) {
    char *page = map_at(place - PAGE, PAGE, MAP_FIXED);
    CHECK(mremap(page, PAGE, 2L * PAGE, 0) == page);
    use_page(place);
}

static void hint(void) {
    use_page(map_at(ZONE, PAGE, 0));
    use_page(map_at(LOW_DATA, PAGE, 0));
}

static void fill_second_gigabyte(void) {
    CHECK(map(950 * MIB, READ_WRITE, MAP_PRIVATE | MAP_NORESERVE | MAP_32BIT, -1));
    use_page(LOW_RANGE);
}

/* The kernel hands out addresses downwards, and so comes to reprise's. */
static void fill_from_above(void) {
    for (int i = 0; i < 256; i++) {
        char *guarded = map(8 * GIB, PROT_NONE, MAP_PRIVATE | MAP_NORESERVE, -1);
        CHECK(mprotect(guarded, PAGE, READ_WRITE) == 0 && (*guarded)++ == 0);
    }
}

/* Each is where the one before has driven reprise. */
static void chase(void) {
    use_page(map_at(LOW_STUBS, PAGE, MAP_FIXED));
    for (char *block = FIRST_BLOCK; block < FIRST_BLOCK + 12 * GIB; block += 4 * GIB)
        use_page(map_at(block + (long)LOW_DATA, PAGE, MAP_FIXED));
    run_in_child(map_fixed);
}

int main(void) {
    void (*const ways[])(void) = {map_fixed, map_without_replacing, remap, attach};
    char *const places[] = {LOW_DATA, ZONE, OWN_UNIT, SCRATCH};
    run_new_code();
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        place = places[i];
        for (size_t way = 0; way < sizeof ways / sizeof *ways; way++)
            run_in_child(ways[way]);
    }
    place = LOW_RANGE;
    run_in_child(grow_in_place);
    place = ZONE;
    run_in_child(grow_in_place);
    run_in_child(hint);
    run_in_child(fill_second_gigabyte);
    run_in_child(fill_from_above);
    chase();
}
