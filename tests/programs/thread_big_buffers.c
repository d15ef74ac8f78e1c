// Threads sleep in reads with far more buffer than usual, while another watches those buffers.
// counters: soft pmu
#include "support.h"

enum { READERS = 6, SIZE = 24 << 20 };

static struct reader {
    volatile char *buffer;
    int ends[2];
    volatile pid_t id;
} readers[READERS];

static void *read_once(void *argument) {
    struct reader *reader = argument;
    reader->id = gettid();
    CHECK(read(reader->ends[0], (char *)reader->buffer, SIZE) == 1);
    return NULL;
}

int main(void) {
    pthread_t threads[READERS];
    for (int i = 0; i < READERS; i++) {
        readers[i].buffer = map(SIZE, READ_WRITE, MAP_PRIVATE, -1);
        CHECK(pipe(readers[i].ends) == 0);
        threads[i] = start_thread(read_once, &readers[i]);
        while (!readers[i].id)
            sched_yield();
        await_state(readers[i].id, 'S');
    }
    for (int i = 0; i < READERS; i++) {
        long looks = 0;
        CHECK(write(readers[i].ends[1], "x", 1) == 1);
        while (readers[i].buffer[0] != 'x')
            looks++;
        join_thread(threads[i]);
        printf("%ld\n", looks);
    }
}
