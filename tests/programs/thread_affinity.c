// Changes CPU affinities, and passes a turn around threads that wait with sched_yield.
#include <x86intrin.h>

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

static void visit(int cpu) {
    cpu_set_t only = {0};
    unsigned place;
    CPU_SET(cpu, &only);
    CHECK(sched_setaffinity(0, sizeof only, &only) == 0 && sched_getcpu() == cpu);
    __rdtscp(&place);
    CHECK((int)(place & 0xfff) == cpu);
}

int main(void) {
    cpu_set_t all, now, none = {0};
    CHECK(sched_getaffinity(0, sizeof all, &all) == 0);
    int last = CPU_SETSIZE - 1;
    while (!CPU_ISSET(last, &all))
        last--;
    for (int cpu = 0; cpu <= last; cpu++)
        if (CPU_ISSET(cpu, &all))
            visit(cpu);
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
