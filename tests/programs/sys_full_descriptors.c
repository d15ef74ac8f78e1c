// Loads a library and runs new code with no descriptor to spare, under a lowered hard limit.
#include <dlfcn.h>
#include <sys/resource.h>

#include "support.h"

enum { LIMIT = 16 };

static void run_with_none(void) {
    struct rlimit limit = {0, 0};
    CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    run_new_code();
    CHECK_FAILS(dup(0), EMFILE);
}

int main(void) {
    struct rlimit limit = {LIMIT, LIMIT};
    closefrom(3);
    CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    for (int fd = 3; fd < LIMIT - 1; fd++)
        CHECK(dup(0) == fd);
    void *library = dlopen("libresolv.so.2", RTLD_NOW);
    CHECK(library && open("/proc/self/maps", O_RDONLY) == LIMIT - 1);
    unsigned (*get16)(const unsigned char *) = dlsym(library, "ns_get16");
    CHECK(get16((const unsigned char *)"\1\2") == 0x102);
    run_new_code();
    CHECK_FAILS(dup(0), EMFILE);
    run_in_child(run_with_none);
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur == LIMIT &&
          limit.rlim_max == LIMIT);
    CHECK(close(LIMIT - 1) == 0);
    execl("/bin/sh", "sh", "-c", "echo $$; ulimit -Hn", NULL);
    return 1;
}
