// Streams more than a pipe can hold through a three-process pipeline, then breaks a pipe.
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { TOTAL = 400000 };

int main(void) {
    static unsigned char buffer[30000];
    unsigned seed;
    int first[2], second[2], status;
    ssize_t got;
    CHECK(getentropy(&seed, sizeof seed) == 0 && pipe(first) == 0);
    if (fork() == 0) {
        for (int sent = 0; sent < TOTAL; sent += 10000) {
            for (int i = 0; i < 10000; i++)
                buffer[i] = rand_r(&seed);
            CHECK(write(first[1], buffer, 10000) == 10000);
        }
        _exit(0);
    }
    CHECK(close(first[1]) == 0 && pipe(second) == 0);
    if (fork() == 0) {
        while ((got = read(first[0], buffer, 7001)) > 0) {
            for (int i = 0; i < got; i++)
                buffer[i] = ~buffer[i];
            CHECK(write(second[1], buffer, got) == got);
        }
        _exit(got != 0);
    }
    CHECK(close(second[1]) == 0);

    long total = 0, reads = 0;
    unsigned long pattern = 0;
    while ((got = read(second[0], buffer, sizeof buffer)) > 0) {
        for (int i = 0; i < got; i++)
            CHECK(buffer[i] == (unsigned char)~rand_r(&seed));
        total += got;
        reads++;
        pattern = pattern * 31 + got;
    }
    CHECK(total == TOTAL);
    CHECK(wait(&status) > 0 && status == 0 && wait(&status) > 0 && status == 0);

    signal(SIGPIPE, SIG_IGN);
    CHECK(pipe(first) == 0 && close(first[0]) == 0);
    CHECK(write(first[1], "x", 1) == -1 && errno == EPIPE);
    printf("%ld reads, size pattern %lx, final state %x\n", reads, pattern, seed);
    return 0;
}
