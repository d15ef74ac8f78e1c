// Changes CPU affinities, and passes a turn around threads that wait with sched_yield.
#include "support.h"

enum { THREADS = 4, ROUNDS = 25 };
static volatile int turn;
static cpu_set_t one;

static void *pass_turns(void *index) {
    cpu_set_t inherited;
    CHECK(pthread_getaffinity_np(pthread_self(), sizeof inherited, &inherited) == 0);
    CHECK(CPU_EQUAL(&inherited, &one));
    uintptr_t waits = 0;
    for (int round = 0; round < ROUNDS; round++, turn++)
        for (; turn % THREADS != (intptr_t)index; waits++)
            sched_yield();
    return (void *)waits;
}

int main(void) {
    cpu_set_t all, now, none = {0};
    CHECK(sched_getaffinity(0, sizeof all, &all) == 0);
    int last = CPU_SETSIZE - 1;
    while (!CPU_ISSET(last, &all))
        last--;
    CPU_SET(last, &one);
    CHECK_FAILS(sched_setaffinity(0, sizeof none, &none), EINVAL);
    CHECK(sched_setaffinity(getpid(), sizeof one, &one) == 0);
    pthread_t threads[THREADS];
    for (intptr_t i = 0; i < THREADS; i++)
        threads[i] = start_thread(pass_turns, (void *)i);
    for (int i = 0; i < THREADS; i++)
        printf("%p\n", join_thread(threads[i]));
    CHECK(turn == THREADS * ROUNDS);
    CHECK(sched_setaffinity(0, sizeof all, &all) == 0);
    CHECK(sched_getaffinity(0, sizeof now, &now) == 0 && CPU_EQUAL(&now, &all));
    printf("%d %d\n", CPU_COUNT(&all), sched_getcpu());
}
