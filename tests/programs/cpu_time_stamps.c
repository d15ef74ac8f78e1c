// Reads the time stamp counter in a thread, a child and a new image, with flags and upper halves
// as the CPU leaves them.
#include <pthread.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static void *print_times(void *who) {
    uint64_t low = -1, high = -1, core = -1;
    int carry, mode;
    asm volatile("stc; rdtsc" : "+a"(low), "+d"(high), "=@ccc"(carry));
    CHECK((low | high) >> 32 == 0 && carry);
    uint64_t first = high << 32 | low;
    asm volatile("rdtscp" : "+a"(low), "+d"(high), "+c"(core));
    CHECK((low | high | core) >> 32 == 0 && (high << 32 | low) >= first);
    CHECK(prctl(PR_GET_TSC, &mode) == 0 && mode == PR_TSC_ENABLE);
    dprintf(STDOUT_FILENO, "%s: %lu, then %lu on core %lu\n", (char *)who, first, low, core);
    return NULL;
}

int main(int argc, char **argv) {
    print_times(argv[argc - 1]);
    if (argc > 1)
        return 0;
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, print_times, "thread") == 0);
    CHECK(pthread_join(thread, NULL) == 0);
    if (fork() == 0) {
        print_times("child");
        CHECK(execl(argv[0], argv[0], "image", NULL) == 0);
    }
    int status;
    CHECK(wait(&status) > 0 && status == 0);
}
