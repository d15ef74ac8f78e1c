// Blocks in reads with a 50 MB buffer on a pipe that only ever receives 1 KB at a time.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { HUGE = 50 << 20, SMALL = 1024, ROUNDS = 4 };

int main(void) {
    unsigned char message[SMALL], *buffer = calloc(HUGE, 1);
    int data[2], requests[2], status;
    CHECK(buffer != NULL && pipe(data) == 0 && pipe(requests) == 0);
    for (int at = 0; at < SMALL; at += 256)
        CHECK(getentropy(message + at, 256) == 0);

    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        CHECK(close(requests[1]) == 0);
        while (read(requests[0], message, 1) == 1) {
            usleep(3000);
            CHECK(write(data[1], message, SMALL) == SMALL);
        }
        _exit(0);
    }
    CHECK(close(data[1]) == 0);

    buffer[SMALL] = buffer[HUGE - 1] = 0xee;
    for (int round = 0; round < ROUNDS; round++) {
        struct iovec pieces[] = {{buffer, 100}, {buffer + 100, HUGE - 100}};
        message[0] = round;
        memset(buffer, 0, SMALL);
        CHECK(write(requests[1], message, 1) == 1);
        CHECK((round % 2 ? readv(data[0], pieces, 2) : read(data[0], buffer, HUGE)) == SMALL);
        CHECK(memcmp(buffer, message, SMALL) == 0);
        CHECK(buffer[SMALL] == 0xee && buffer[HUGE / 2] == 0 && buffer[HUGE - 1] == 0xee);

        unsigned digest = 0;
        for (int i = 0; i < SMALL; i++)
            digest = digest * 31 + buffer[i];
        printf("round %d from %d: digest %08x\n", round, child, digest);
    }
    CHECK(close(requests[1]) == 0 && read(data[0], buffer, HUGE) == 0);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    return 0;
}
