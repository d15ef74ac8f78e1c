// Long transfers under an endless stream of each signal that is ignored. None may be cut short.
#include <poll.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "support.h"

enum { SIZE = 1 << 20, PIECES = 8 };

static char sent[SIZE], received[SIZE];
static int ends[2], nuisance;

static void pester(void) {
    CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
    while (kill(getppid(), nuisance) == 0)
        usleep(500);
}

static void drain_slowly(void) {
    for (ssize_t done = 0, got; done < SIZE; done += got) {
        usleep(1000);
        got = read(ends[0], received + done,
                   SIZE - done < SIZE / PIECES ? SIZE - done : SIZE / PIECES);
        CHECK(got > 0);
    }
    CHECK(memcmp(sent, received, SIZE) == 0);
}

static void feed_slowly(void) {
    for (size_t done = 0; done < SIZE; done += SIZE / PIECES) {
        usleep(2000);
        CHECK(write(ends[1], sent + done, SIZE / PIECES) == SIZE / PIECES);
    }
}

#define WHOLE(peer, call)                                                                          \
    do {                                                                                           \
        pid_t child = start_child(peer);                                                           \
        CHECK((call) == SIZE && wait_status(child) == 0);                                          \
    } while (0)

static void transfer(void) {
    struct iovec out[] = {{sent, 100}, {sent + 100, SIZE / 2 - 100}, {sent + SIZE / 2, SIZE / 2}};
    struct iovec in[] = {{received, SIZE / 3}, {received + SIZE / 3, SIZE - SIZE / 3}};
    CHECK(pipe(ends) == 0);
    WHOLE(drain_slowly, write(ends[1], sent, SIZE));
    WHOLE(drain_slowly, writev(ends[1], out, 3));
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    WHOLE(drain_slowly, send(ends[1], sent, SIZE, 0));
    WHOLE(drain_slowly, sendmsg(ends[1], &(struct msghdr){.msg_iov = out, .msg_iovlen = 3}, 0));
    WHOLE(feed_slowly, recv(ends[0], received, SIZE, MSG_WAITALL));
    CHECK(memcmp(sent, received, SIZE) == 0);
    memset(received, 0, SIZE);
    WHOLE(feed_slowly,
          recvmsg(ends[0], &(struct msghdr){.msg_iov = in, .msg_iovlen = 2}, MSG_WAITALL));
    CHECK(memcmp(sent, received, SIZE) == 0);
    memset(received, 0, SIZE);
}

/* Each would start again for ever. */
static void time_out(void) {
    struct timeval timeout = {.tv_usec = 50000};
    CHECK(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0);
    CHECK_FAILS(read(ends[0], received, 1), EAGAIN);
    pid_t dripper = fork();
    while (dripper == 0 && write(ends[1], "", 1) == 1)
        usleep(5000);
    CHECK(poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, -1) == 1);
    CHECK(recv(ends[0], received, SIZE, MSG_WAITALL) > 0);
    CHECK(kill(dripper, SIGKILL) == 0 && waitpid(dripper, NULL, 0) == dripper);
    CHECK(setsockopt(ends[1], SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) == 0);
    ssize_t fitted = write(ends[1], sent, SIZE);
    CHECK(fitted > 0 && fitted < SIZE);
    CHECK_FAILS(write(ends[1], sent, SIZE), EAGAIN);
    sigset_t none;
    sigemptyset(&none);
    CHECK(epoll_pwait2(epoll_create1(0), &(struct epoll_event){0}, 1,
                       &(struct timespec){.tv_nsec = 50000000}, &none) == 0);
}

static void *read_until_interrupted(void *id) {
    *(volatile pid_t *)id = gettid();
    CHECK_FAILS(read(ends[0], received, 1), EINTR);
    return NULL;
}

static void on_signal(int number, siginfo_t *info, void *context) {
}

/* The signal was ignored when the call began. */
static void handle_later(void) {
    volatile pid_t id = 0;
    CHECK(pipe(ends) == 0);
    pthread_t reader = start_thread(read_until_interrupted, (void *)&id);
    while (!id)
        sched_yield();
    await_state(id, 'S');
    handle(SIGURG, on_signal, 0);
    while (pthread_tryjoin_np(reader, NULL) != 0) {
        pthread_kill(reader, SIGURG);
        usleep(1000);
    }
}

static void *idle(void *unused) {
    while (pause())
        continue;
    return NULL;
}

int main(void) {
    static const int nuisances[] = {SIGCHLD, SIGCONT, SIGUSR1, SIGCONT};
    CHECK(getrandom(sent, SIZE, 0) == SIZE);
    signal(SIGUSR1, SIG_IGN);
    for (int i = 0; i < 4; i++) {
        if (i == 2)
            start_thread(idle, NULL);
        nuisance = nuisances[i];
        pid_t child = start_child(pester);
        transfer();
        time_out();
        CHECK(kill(child, SIGKILL) == 0 && wait_status(child) == SIGKILL);
    }
    handle_later();
    printf("%d\n", sent[0]);
}
