// Gives advice that discards memory or changes fork, also with calls that fail half-way.
#include "support.h"

static char *kept, *wiped, *dropped;

static char *filled(int flags) {
    return memset(map(4 * PAGE, READ_WRITE, flags, -1), 'a', 4 * PAGE);
}

static void look_after_fork(void) {
    CHECK(*kept == 'a' && *wiped == 0);
    CHECK_FAILS(mprotect(dropped, PAGE, PROT_READ), ENOMEM);
    CHECK(mmap(dropped, PAGE, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1,
               0) == dropped);
}

int main(void) {
    char *pages = filled(MAP_PRIVATE);
    CHECK(munmap(pages + PAGE, PAGE) == 0);
    CHECK_FAILS(madvise(pages, 3 * PAGE, MADV_DONTNEED), ENOMEM);
    CHECK(pages[0] == 0 && pages[2 * PAGE] == 0 && pages[3 * PAGE] == 'a');

    pages = filled(MAP_PRIVATE);
    CHECK(mlock(pages + PAGE, PAGE) == 0);
    CHECK_FAILS(madvise(pages, 4 * PAGE, MADV_DONTNEED), EINVAL);
    CHECK(pages[0] == 0 && pages[PAGE] == 'a' && pages[2 * PAGE] == 'a');

    pages = filled(MAP_SHARED);
    CHECK(madvise(pages, PAGE, MADV_DONTNEED) == 0 && pages[0] == 'a');
    CHECK(madvise(pages, PAGE, MADV_REMOVE) == 0 && pages[0] == 0 && pages[PAGE] == 'a');

    close(create_file("data", 'f', PAGE));
    int fd = open("data", O_RDONLY);
    pages = map(PAGE, READ_WRITE, MAP_PRIVATE, fd);
    pages[0] = 'p';
    CHECK(madvise(pages, PAGE, MADV_DONTNEED) == 0 && pages[0] == 'f');

    pages = map(2 * PAGE, PROT_READ, MAP_PRIVATE, -1);
    CHECK(mmap(pages + PAGE, PAGE, PROT_READ, MAP_SHARED | MAP_FIXED, fd, 0) == pages + PAGE);
    CHECK_FAILS(mprotect(pages, 2 * PAGE, READ_WRITE), EACCES);
    *(volatile char *)pages = 'w';

    kept = filled(MAP_PRIVATE), wiped = filled(MAP_PRIVATE), dropped = filled(MAP_PRIVATE);
    CHECK(madvise(kept, PAGE, MADV_DONTFORK) == 0 && madvise(kept, PAGE, MADV_DOFORK) == 0);
    CHECK(madvise(wiped, PAGE, MADV_WIPEONFORK) == 0 && madvise(dropped, PAGE, MADV_DONTFORK) == 0);
    run_in_child(look_after_fork);
    CHECK(*wiped == 'a' && *dropped == 'a');
    printf("%p\n", pages);
}
