// A Unix socket whose connect runs out of time has nothing in progress, whatever has disturbed it.
#include <errno.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <time.h>

#include "support.h"

int main(void) {
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    socklen_t size = sizeof name;
    int server = socket(AF_UNIX, SOCK_STREAM, 0), late = socket(AF_UNIX, SOCK_STREAM, 0);
    CHECK(bind(server, (void *)&name, sizeof name.sun_family) == 0 && listen(server, 0) == 0);
    CHECK(getsockname(server, (void *)&name, &size) == 0);
    CHECK(connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&name, size) == 0);

    struct timeval wait = {.tv_usec = 60000};
    CHECK(setsockopt(late, SOL_SOCKET, SO_SNDTIMEO, &wait, sizeof wait) == 0);
    signal(SIGALRM, SIG_IGN);
    timer_t timer;
    struct timespec tick = {.tv_nsec = 5000000};
    CHECK(timer_create(CLOCK_MONOTONIC, NULL, &timer) == 0);
    CHECK(timer_settime(timer, 0, &(struct itimerspec){tick, tick}, NULL) == 0);
    CHECK(connect(late, (void *)&name, size) < 0 && errno == EAGAIN);
    printf("%s is full\n", name.sun_path + 1);
}
