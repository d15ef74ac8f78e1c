// What servers call: each family of sends, receives and waits, through descriptors that are
// accepted, copied and passed. The argument says how many times.
#include <netinet/in.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/un.h>

#include "support.h"

static unsigned long digest;
static char sent[24];

static void take(const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        digest = digest * 31 + ((const unsigned char *)bytes)[i];
}

static void await_in_every_way(int fd, int epoll) {
    struct pollfd wanted[] = {{.fd = -1}, {.fd = fd, .events = POLLIN}};
    struct epoll_event events[4];
    struct timeval limit = {.tv_sec = 9};
    fd_set set;
    FD_ZERO(&set);
    FD_SET(fd, &set);
    FD_SET(epoll, &set);
    CHECK(poll(wanted, 2, -1) == 1 && ppoll(wanted, 2, NULL, NULL) == 1 && wanted[1].revents);
    CHECK(select(FD_SETSIZE, &set, NULL, NULL, &limit) == 2);
    CHECK(epoll_wait(epoll, events, 4, -1) == 1 && epoll_pwait(epoll, events, 4, 0, NULL) == 1);
    take(&limit, sizeof limit);
    take(events, sizeof *events);
}

static void move_vectors(int from, int to, int epoll) {
    char head[5], rest[3 * PAGE];
    struct iovec out[] = {{sent, 10}, {NULL, 0}, {sent + 10, 14}};
    struct iovec in[] = {{head, sizeof head}, {rest, sizeof rest}, {rest, 1}};
    CHECK(writev(from, out, 3) == sizeof sent);
    await_in_every_way(to, epoll);
    CHECK(recv(to, rest, 3, MSG_PEEK) == 3 && readv(to, in, 3) == sizeof sent);
    CHECK(memcmp(head, sent, 5) == 0 && memcmp(rest, sent + 5, 19) == 0);
    CHECK_FAILS(recv(to, rest, 1, MSG_DONTWAIT), EAGAIN);
}

static int pass_descriptor(int from, int to, int fd) {
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
    struct iovec byte = {sent, 1};
    struct msghdr message = {.msg_iov = &byte,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *part = CMSG_FIRSTHDR(&message);
    *part = (struct cmsghdr){CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(part), &fd, sizeof fd);
    CHECK(sendmsg(from, &message, 0) == 1);
    memset(control, 0, sizeof control);
    CHECK(recvmsg(to, &message, 0) == 1 && part->cmsg_type == SCM_RIGHTS);
    memcpy(&fd, CMSG_DATA(part), sizeof fd);
    return fd;
}

/* The last address does not fit, and the last datagram is cut short. */
static void move_datagrams(int fd, const struct sockaddr_in *own) {
    char bytes[3][sizeof sent] = {0};
    struct sockaddr_in peers[3] = {0};
    struct iovec out = {sent, sizeof sent}, in[] = {{bytes[0], sizeof sent}, {bytes[1], 7}};
    struct mmsghdr batch[3] = {0};
    for (int i = 0; i < 2; i++)
        batch[i].msg_hdr = (struct msghdr){(void *)own, sizeof *own, &out, 1, NULL, 0, 0};
    CHECK(sendto(fd, sent, sizeof sent, 0, (void *)own, sizeof *own) == sizeof sent);
    CHECK(sendmmsg(fd, batch, 2, 0) == 2 && batch[1].msg_len == sizeof sent);
    socklen_t length = 4;
    CHECK(recvfrom(fd, bytes[2], 9, MSG_TRUNC, (void *)&peers[2], &length) == sizeof sent);
    CHECK(length == sizeof *own && peers[2].sin_port == own->sin_port && !peers[2].sin_addr.s_addr);
    for (int i = 0; i < 3; i++)
        batch[i].msg_hdr = (struct msghdr){&peers[i % 2], sizeof *own, &in[i % 2], 1, NULL, 0, 0};
    CHECK(recvmmsg(fd, batch, 3, MSG_DONTWAIT, NULL) == 2 &&
          batch[1].msg_hdr.msg_flags == MSG_TRUNC);
    take(bytes, sizeof bytes);
    take(peers, sizeof peers);
}

static int bind_anywhere(int type, struct sockaddr_in *address) {
    int fd = socket(AF_INET, type, 0);
    *address = (struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    CHECK(bind(fd, (void *)address, sizeof *address) == 0);
    CHECK(getsockname(fd, (void *)address, &(socklen_t){sizeof *address}) == 0);
    return fd;
}

int main(int argc, char **argv) {
    static struct sockaddr_in server, datagrams, peer;
    int listener = bind_anywhere(SOCK_STREAM, &server), pair[2];
    int postbox = bind_anywhere(SOCK_DGRAM | SOCK_NONBLOCK, &datagrams);
    CHECK(listen(listener, 1) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    for (int left = argc > 1 ? atoi(argv[1]) : 3; left > 0; left--) {
        CHECK(getrandom(sent, sizeof sent, 0) == sizeof sent);
        int client = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), error = 1;
        CHECK(connect(client, (void *)&server, sizeof server) == 0 || errno == EINPROGRESS);
        int accepted = accept4(listener, (void *)&peer, &(socklen_t){sizeof peer}, SOCK_CLOEXEC);
        CHECK(getsockopt(client, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}) == 0);
        CHECK(error == 0);
        take(&peer, sizeof peer);
        int passed = pass_descriptor(pair[0], pair[1], accepted), epoll = epoll_create1(0);
        int bell = eventfd(0, 0), copy = dup(bell);
        eventfd_t rung;
        CHECK(eventfd_write(bell, left) == 0 && eventfd_read(copy, &rung) == 0);
        CHECK(rung == (eventfd_t)left && dup2(passed, copy) == copy);
        CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, copy, &(struct epoll_event){EPOLLIN, {&rung}}) == 0);
        move_vectors(client, copy, epoll);
        move_datagrams(postbox, &datagrams);
        CHECK(sched_yield() == 0 && sched_getcpu() >= 0 && shutdown(client, SHUT_WR) == 0);
        CHECK(read(passed, &rung, 1) == 0);
        for (int fd = client; fd <= copy; fd++)
            CHECK(close(fd) == 0);
    }
    printf("%lx\n", digest);
}
