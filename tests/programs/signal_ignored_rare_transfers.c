// The less common ways to wait for a whole transfer, under a stream of a signal that is ignored.
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <termios.h>

#include "support.h"

enum { SIZE = 1 << 19, HALF = SIZE / 2, DROPS = 8 };

static char sent[SIZE], received[SIZE];
static int ends[2], nuisance;

static void pester(void) {
    CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
    while (kill(getppid(), nuisance) == 0)
        usleep(500);
}

static void drain_slowly(void) {
    for (ssize_t done = 0, got; done < SIZE; done += got) {
        usleep(2000);
        CHECK((got = read(ends[0], received + done, SIZE - done)) > 0);
    }
    CHECK(memcmp(sent, received, SIZE) == 0);
}

static void drip(void) {
    for (int i = 0; i < DROPS; i++) {
        usleep(3000);
        CHECK(write(ends[1], sent + i, 1) == 1);
    }
}

union control {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
};

/* A read ends with the byte that brings the descriptor. */
static void drip_then_pass(void) {
    union control control = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &ends[1], sizeof(int));
    struct msghdr message = {NULL,           0, &(struct iovec){sent + DROPS, 1}, 1, &control,
                             sizeof control, 0};
    drip();
    CHECK(sendmsg(ends[1], &message, 0) == 1);
    drip();
}

#define WITH(peer, condition)                                                                      \
    do {                                                                                           \
        memset(received, 0, SIZE);                                                                 \
        pid_t child = start_child(peer);                                                           \
        CHECK(condition);                                                                          \
        CHECK(wait_status(child) == 0);                                                            \
    } while (0)

static bool has_drops(ssize_t count) {
    return count == DROPS && memcmp(sent, received, DROPS) == 0;
}

static void send_all(void) {
    struct iovec halves[] = {{sent, HALF}, {sent + HALF, HALF}};
    CHECK(pipe(ends) == 0);
    WITH(drain_slowly, pwritev2(ends[1], halves, 2, -1, 0) == SIZE);

    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    CHECK(setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &(int){1 << 15}, sizeof(int)) == 0);
    struct mmsghdr batch[] = {{.msg_hdr = {.msg_iov = &halves[0], .msg_iovlen = 1}},
                              {.msg_hdr = {.msg_iov = &halves[1], .msg_iovlen = 1}}};
    WITH(drain_slowly, sendmmsg(ends[1], batch, 2, 0) == 2);
    CHECK(batch[0].msg_len == HALF && batch[1].msg_len == HALF);

    int file = memfd_create("sent", 0), source[2];
    off_t offset = 0;
    CHECK(write(file, sent, SIZE) == SIZE);
    WITH(drain_slowly, sendfile(ends[1], file, &offset, SIZE + 1) == SIZE && offset == SIZE);
    CHECK(pipe(source) == 0 && fcntl(source[1], F_SETPIPE_SZ, SIZE) == SIZE);
    CHECK(write(source[1], sent, SIZE) == SIZE);
    WITH(drain_slowly, splice(source[0], NULL, ends[1], NULL, SIZE + 1, 0) == SIZE);
}

static void receive_batch(int type, int count, int flags) {
    struct iovec pieces[DROPS];
    struct mmsghdr batch[DROPS];
    for (int i = 0; i < count; i++) {
        pieces[i] = (struct iovec){received + i * DROPS / count, DROPS / count};
        batch[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &pieces[i], .msg_iovlen = 1}};
    }
    CHECK(socketpair(AF_UNIX, type, 0, ends) == 0);
    WITH(drip, recvmmsg(ends[0], batch, count, flags, NULL) == count && has_drops(DROPS));
    for (int i = 0; i < count; i++)
        CHECK(batch[i].msg_len == pieces[i].iov_len);
    CHECK_FAILS(recv(ends[0], received, 1, MSG_DONTWAIT), EAGAIN);
}

static void receive_all(void) {
    receive_batch(SOCK_DGRAM, DROPS, 0);
    receive_batch(SOCK_STREAM, 2, MSG_WAITALL);

    union control control;
    struct msghdr message = {NULL,           0, &(struct iovec){received, SIZE}, 1, &control,
                             sizeof control, 0};
    WITH(drip_then_pass, recvmsg(ends[0], &message, MSG_WAITALL) == DROPS + 1);
    CHECK(has_drops(DROPS) && message.msg_controllen == sizeof control);
    CHECK(control.header.cmsg_type == SCM_RIGHTS && has_drops(read(ends[0], received, SIZE)));

    CHECK(setsockopt(ends[0], SOL_SOCKET, SO_RCVLOWAT, &(int){DROPS}, sizeof(int)) == 0);
    WITH(drip, has_drops(read(ends[0], received, SIZE)));
    WITH(drip, has_drops(recv(ends[0], received, SIZE, 0)));
}

static void set_terminal(int least, int tenths) {
    struct termios settings;
    CHECK(tcgetattr(ends[0], &settings) == 0);
    cfmakeraw(&settings);
    settings.c_cc[VMIN] = least;
    settings.c_cc[VTIME] = tenths;
    CHECK(tcsetattr(ends[0], TCSANOW, &settings) == 0);
}

static void read_terminal(void) {
    ends[1] = posix_openpt(O_RDWR | O_NOCTTY);
    CHECK(unlockpt(ends[1]) == 0 && (ends[0] = open(ptsname(ends[1]), O_RDWR | O_NOCTTY)) >= 0);
    set_terminal(DROPS, 0);
    WITH(drip, has_drops(read(ends[0], received, SIZE)));
    set_terminal(DROPS, 250);
    WITH(drip, has_drops(read(ends[0], received, SIZE)));
    set_terminal(DROPS, 1);
    CHECK(write(ends[1], "x", 1) == 1 && read(ends[0], received, SIZE) == 1);
    set_terminal(0, 1);
    CHECK(read(ends[0], received, SIZE) == 0);
}

/* A timer, since a sender would get no turn during calls that never sleep. */
static void read_devices(void) {
    signal(SIGALRM, SIG_IGN);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL) == 0);
    CHECK(getrandom(sent, SIZE, 0) == SIZE);
    CHECK(read(open("/dev/urandom", O_RDONLY), sent, SIZE) == SIZE);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL) == 0);
}

static void *idle(void *unused) {
    while (pause())
        continue;
    return NULL;
}

int main(void) {
    read_devices();
    for (int i = 0; i < 4; i++) {
        if (i == 2)
            start_thread(idle, NULL);
        nuisance = i % 2 ? SIGWINCH : SIGCONT;
        pid_t child = start_child(pester);
        send_all();
        receive_all();
        read_terminal();
        CHECK(kill(child, SIGKILL) == 0 && wait_status(child) == SIGKILL);
    }
    printf("%d\n", sent[0]);
}
