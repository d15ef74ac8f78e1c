// Keeps two thousand threads blocked at once, then lets each take a byte from a pipe.
// counters: soft
// slow: snapshots
#include "support.h"

enum { COUNT = 2000 };
static int ends[2];
static pthread_barrier_t all_started;

static void *take(void *unused) {
    unsigned char byte;
    pthread_barrier_wait(&all_started);
    CHECK(read(ends[0], &byte, 1) == 1);
    return (char *)unused + byte;
}

int main(void) {
    static pthread_t threads[COUNT];
    static unsigned char bytes[COUNT];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 16 * PAGE);
    pthread_barrier_init(&all_started, NULL, COUNT + 1);
    CHECK(pipe(ends) == 0);
    unsigned long left = 0, order = 0;
    for (int i = 0; i < COUNT; i++) {
        CHECK(pthread_create(&threads[i], &small, take, NULL) == 0);
        left += bytes[i] = i;
    }
    pthread_barrier_wait(&all_started);
    CHECK(write(ends[1], bytes, COUNT) == COUNT);
    for (int i = 0; i < COUNT; i++) {
        uintptr_t byte = (uintptr_t)join_thread(threads[i]);
        left -= byte;
        order = order * 31 + byte;
    }
    CHECK(left == 0);
    printf("%lu\n", order);
}
