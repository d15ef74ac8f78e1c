// Runs into limits on its address space, data and locked memory, which count only its own mappings.
#include <sys/resource.h>

#include "support.h"

#define MIB (1UL << 20)

static void limit(int resource, rlim_t bytes) {
    struct rlimit now;
    CHECK(setrlimit(resource, &(struct rlimit){bytes, bytes}) == 0);
    CHECK(getrlimit(resource, &now) == 0 && now.rlim_cur == bytes && now.rlim_max == bytes);
}

static void use_up(int resource) {
    limit(resource, 40 * MIB);
    run_new_code();
    char *block = map(24 * MIB, READ_WRITE, MAP_PRIVATE, -1);
    CHECK_FAILS(mmap(NULL, 24 * MIB, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), ENOMEM);
    CHECK(mmap(block, 24 * MIB, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
          block);
    CHECK_FAILS(mremap(block, 24 * MIB, 48 * MIB, MREMAP_MAYMOVE), ENOMEM);
    CHECK_FAILS(sbrk(24 * MIB), ENOMEM);
    if (resource == RLIMIT_DATA)
        CHECK_FAILS(mprotect(map(24 * MIB, PROT_NONE, MAP_PRIVATE, -1), 24 * MIB, READ_WRITE),
                    ENOMEM);
    execl("/bin/sh", "sh", "-c", "echo $$; ulimit -v; ulimit -d", NULL);
    abort();
}

static void use_up_addresses(void) {
    use_up(RLIMIT_AS);
}

static void use_up_data(void) {
    use_up(RLIMIT_DATA);
}

static void lock_everything(void) {
    CHECK_FAILS(mlockall(MCL_ONFAULT), EINVAL);
    CHECK(mlockall(MCL_FUTURE) == 0);
    run_new_code();
}

static int descend(int depth) {
    volatile char frame[PAGE];
    frame[0] = 1;
    return depth ? descend(depth - 1) + frame[0] : 0;
}

static void *raise_stack_limit(void *unused) {
    struct rlimit stack;
    CHECK(getrlimit(RLIMIT_STACK, &stack) == 0);
    stack.rlim_cur = 32 * MIB;
    if (setrlimit(RLIMIT_STACK, &stack) != 0)
        skip("the hard limit on the stack is too low");
    return unused;
}

int main(void) {
    run_in_child(use_up_addresses);
    run_in_child(use_up_data);
    run_in_child(lock_everything);
    join_thread(start_thread(raise_stack_limit, NULL));
    CHECK(descend(5000) == 5000);
}
