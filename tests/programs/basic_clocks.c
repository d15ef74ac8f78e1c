// Reads every common clock through libc (the vdso, if any) and checks it against the system call.
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

static long long nanoseconds(struct timespec t) {
    return t.tv_sec * 1000000000LL + t.tv_nsec;
}

static long long now(clockid_t clock) {
    struct timespec t;
    CHECK(clock_gettime(clock, &t) == 0);
    return nanoseconds(t);
}

int main(void) {
    const clockid_t clocks[] = {CLOCK_MONOTONIC, CLOCK_MONOTONIC_RAW,      CLOCK_MONOTONIC_COARSE,
                                CLOCK_BOOTTIME,  CLOCK_PROCESS_CPUTIME_ID, CLOCK_THREAD_CPUTIME_ID};
    for (int i = 0; i < 6; i++) {
        struct timespec direct, resolution;
        long long before = now(clocks[i]);
        CHECK(syscall(SYS_clock_gettime, clocks[i], &direct) == 0);
        long long after = now(clocks[i]);
        CHECK(before <= nanoseconds(direct) && nanoseconds(direct) <= after);
        CHECK(clock_getres(clocks[i], &resolution) == 0 && nanoseconds(resolution) > 0);
        printf("clock %d: %lld, then %lld ns later\n", clocks[i], before, after - before);
    }

    struct timeval day;
    CHECK(gettimeofday(&day, NULL) == 0);
    CHECK(labs(time(NULL) - day.tv_sec) < 30);
    CHECK(llabs(now(CLOCK_REALTIME) / 1000000000 - day.tv_sec) < 30);

    long polls = 0;
    for (long long end = now(CLOCK_MONOTONIC) + 2000000; now(CLOCK_MONOTONIC) < end;)
        polls++;
    printf("day %ld.%06ld, %ld polls in 2 ms\n", day.tv_sec, day.tv_usec, polls);
    return 0;
}
