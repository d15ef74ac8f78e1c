// Waits for randomly chosen pipes with epoll, poll and a select set that exceeds FD_SETSIZE.
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { PIPES = 4, ROUNDS = 12 };

int main(void) {
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = limit.rlim_max < 2048 ? limit.rlim_max : 2048;
    CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    int base = limit.rlim_cur == 2048 ? 1024 : 64, writers[PIPES], epoll = epoll_create1(0);
    struct pollfd watched[PIPES];
    for (int i = 0, ends[2]; i < PIPES; i++) {
        struct epoll_event interest = {.events = EPOLLIN, .data.u64 = i};
        CHECK(pipe(ends) == 0 && dup2(ends[0], base + i) == base + i);
        CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, base + i, &interest) == 0);
        watched[i] = (struct pollfd){.fd = base + i, .events = POLLIN};
        writers[i] = ends[1];
    }

    for (int round = 0; round < ROUNDS; round++) {
        unsigned char byte, got;
        CHECK(getentropy(&byte, 1) == 0);
        int chosen = byte % PIPES, status;
        if (fork() == 0) {
            usleep(1000);
            _exit(write(writers[chosen], &byte, 1) != 1);
        }
        if (round % 3 == 0) {
            struct epoll_event events[PIPES];
            CHECK(epoll_wait(epoll, events, PIPES, 20000) == 1);
            CHECK(events[0].events == EPOLLIN && (int)events[0].data.u64 == chosen);
        } else if (round % 3 == 1) {
            CHECK(poll(watched, PIPES, 20000) == 1);
            for (int i = 0; i < PIPES; i++)
                CHECK(watched[i].revents == (i == chosen ? POLLIN : 0));
        } else {
            unsigned long set[32] = {0};
            struct timeval left = {.tv_sec = 20};
            set[base / 64] = (1 << PIPES) - 1;
            CHECK(select(base + PIPES, (fd_set *)set, NULL, NULL, &left) == 1);
            CHECK(set[base / 64] == 1ul << chosen);
            printf("select left %ld.%06ld s\n", left.tv_sec, left.tv_usec);
        }
        CHECK(read(base + chosen, &got, 1) == 1 && got == byte && wait(&status) > 0 && status == 0);
        printf("pipe %d carried %02x\n", chosen, got);
    }
    CHECK(poll(watched, PIPES, 1) == 0);
    return 0;
}
