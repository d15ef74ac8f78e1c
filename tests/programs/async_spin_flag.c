// Passes a turn between two threads that wait by spinning on a flag without any system call.
// flags: -static
// counters: soft pmu step>soft
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "check.h"

enum { TURNS = 6 };
static atomic_int turn;
static unsigned long spins[TURNS], baton;

static void *take_turns(void *first) {
    for (int mine = (long)first; mine < TURNS; mine += 2) {
        unsigned long count = 0;
        while (atomic_load(&turn) != mine)
            count++;
        spins[mine] = count;
        baton = baton * 10 + mine + 1;
        atomic_store(&turn, mine + 1);
    }
    return NULL;
}

int main(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, take_turns, (void *)1) == 0);
    take_turns((void *)0);
    CHECK(pthread_join(thread, NULL) == 0);
    CHECK(baton == 123456);
    for (int i = 0; i < TURNS; i++)
        printf("turn %d came after %lu spins\n", i, spins[i]);
    return 0;
}
