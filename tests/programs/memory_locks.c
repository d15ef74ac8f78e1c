// flags: -static
// Locks all its memory, within a limit that leaves no room for anyone else's.
#include <sys/resource.h>

#include "support.h"

enum { MIB = 1 << 20, PAGES = 16 };

static long locked_pages(void) {
    int fd = open("/proc/self/status", O_RDONLY);
    long pages = number_in(fd, "VmLck:", 10) / 4;
    CHECK(close(fd) == 0);
    return pages;
}

static void limit_locks(rlim_t bytes) {
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_MEMLOCK, &limit) == 0);
    limit.rlim_cur = bytes;
    if (setrlimit(RLIMIT_MEMLOCK, &limit) != 0)
        skip("the hard limit on locked memory is too low");
}

static char *new_pages(void) {
    return map(PAGES * PAGE, READ_WRITE, MAP_PRIVATE, -1);
}

static bool is_locked(void *page) {
    return msync(page, PAGE, MS_INVALIDATE) != 0 && errno == EBUSY;
}

static bool is_resident(void *page) {
    unsigned char state;
    CHECK(mincore(page, PAGE, &state) == 0);
    return state & 1;
}

static void check_nothing_locked(void) {
    CHECK(!is_locked(new_pages()) && locked_pages() == 0);
}

static void meet_the_limit(void) {
    if (geteuid() == 0 && setuid(65534) != 0)
        return;
    limit_locks(0);
    CHECK_FAILS(mlockall(MCL_FUTURE), EPERM);
    limit_locks(2 * PAGES * PAGE);
    CHECK_FAILS(mlockall(MCL_CURRENT), ENOMEM);
    CHECK(locked_pages() == 0 && mlockall(MCL_FUTURE) == 0);
    CHECK_FAILS(mmap(NULL, MIB, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), EAGAIN);
    CHECK_FAILS(sbrk(MIB), ENOMEM);
    run_new_code();
}

int main(void) {
    limit_locks(4 * MIB);
    char *old = new_pages();
    CHECK(mlockall(MCL_CURRENT) == 0 && is_locked(old) && is_resident(old));
    CHECK(!is_locked(new_pages()) && locked_pages() <= 4 * MIB / PAGE);

    CHECK(mlockall(MCL_FUTURE) == 0 && is_locked(old));
    long before = locked_pages();
    char *eager = new_pages(), *heap = sbrk(2 * PAGE);
    CHECK(is_locked(eager) && is_resident(eager) && locked_pages() == before + PAGES + 2);
    CHECK(is_locked((void *)(((uintptr_t)heap + PAGE) & -PAGE)));
    run_new_code();
    run_in_child(check_nothing_locked);

    CHECK(mlockall(MCL_FUTURE | MCL_ONFAULT) == 0);
    char *lazy = new_pages();
    CHECK(is_locked(lazy) && !is_resident(lazy));
    CHECK(munlockall() == 0);
    check_nothing_locked();
    run_in_child(meet_the_limit);
    printf("%p\n", lazy);
}
