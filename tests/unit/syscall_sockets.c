/* The table's claims about sockets. */
#include "syscall_support.h"

#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <linux/filter.h>
#include <linux/sockios.h>

static const char TEXT[] = "abcdefghijklmnopqrstuvwxyz";

/* A socket on a free port of the loopback interface. */
static int bound_socket(int type, struct sockaddr_in **address) {
    int fd = WORKS(socket, AF_INET, type, 0);
    struct sockaddr_in any_port = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    if (MAY_FAIL(bind, fd, &any_port, sizeof any_port) < 0)
        skip();
    *address = space(100);
    WORKS(getsockname, fd, *address, COPY(socklen_t, 100));
    assert_int_equal(written_at(*address), sizeof any_port);
    return fd;
}

static int datagrams(size_t count) {
    struct sockaddr_in *address;
    int fd = bound_socket(SOCK_DGRAM, &address);
    for (size_t i = 0; i < count; i++)
        WORKS(sendto, fd, TEXT, 20 + i, 0, address, sizeof *address);
    return fd;
}

static void addresses_are_cut_to_fit(void **state) {
    struct sockaddr_in *address;
    int listener = bound_socket(SOCK_STREAM, &address);
    WORKS(listen, listener, 4);
    int clients[3];
    for (size_t i = 0; i < ARRAY_LENGTH(clients); i++) {
        clients[i] = WORKS(socket, AF_INET, SOCK_STREAM, 0);
        WORKS(connect, clients[i], address, sizeof *address);
    }
    void *peer = space(100);
    socklen_t *length = COPY(socklen_t, 6);
    int server = WORKS(accept, listener, peer, length);
    assert_int_equal(*length, sizeof *address);
    assert_int_equal(written_at(peer), 6);
    WORKS(accept4, listener, space(1000), COPY(socklen_t, 1000), 0);
    WORKS(accept, listener, NULL, NULL);
    WORKS(getpeername, server, space(100), COPY(socklen_t, 0));
    GIVES(-EINVAL, getpeername, server, space(100), COPY(int, -1));
    GIVES(-EFAULT, getpeername, server, space(100), UNMAPPED);
    GIVES(-EFAULT, getpeername, server, space_at_end(8), COPY(socklen_t, 16));

    /* TCP gives no sender, and with MSG_TRUNC no data either. */
    WORKS(sendto, clients[0], TEXT, 26, 0, NULL, 0);
    GIVES(10, recvfrom, server, space(10), 10, MSG_WAITALL, peer, COPY(socklen_t, 100));
    assert_int_equal(written_at(peer), 0);
    char *kept = *COPY(char[10], "unchanged");
    GIVES(10, recvfrom, server, kept, 10, MSG_TRUNC, NULL, NULL);
    assert_string_equal(kept, "unchanged");
    WORKS(getsockopt, server, SOL_TCP, TCP_INFO, space(1000), COPY(socklen_t, 1000));
    WORKS(ioctl, server, SIOCOUTQNSD, NEW(long));
    WORKS(ioctl, server, SIOCATMARK, NEW(long));
}

static void a_result_may_exceed_the_buffer(void **state) {
    int fd = datagrams(2);
    char *buffer = space(8);
    GIVES(20, recvfrom, fd, buffer, 8, MSG_TRUNC, space(100), COPY(socklen_t, 100));
    assert_int_equal(written_at(buffer), 8);
    GIVES(21, recvmsg, fd,
          COPY(struct msghdr, .msg_iov = COPY(struct iovec, buffer, 4), .msg_iovlen = 1),
          MSG_TRUNC);
    assert_int_equal(written_at(buffer), 4);
    GIVES(-EAGAIN, recvfrom, fd, buffer, 8, MSG_DONTWAIT, NULL, NULL);
    assert_false(plan.blocks);
    MAY_FAIL(ioctl, fd, SIOCGSTAMP_OLD, space(32));
}

static struct msghdr empty_message(void) {
    return (struct msghdr){
        .msg_name = space(200),
        .msg_namelen = 200,
        .msg_iov = COPY(struct iovec[2], {space(5), 5}, {space(50), 50})[0],
        .msg_iovlen = 2,
        .msg_control = space(200),
        .msg_controllen = 200,
        .msg_flags = -1,
    };
}

static void messages_carry_descriptors_and_credentials(void **state) {
    int *pair = *NEW(int[2]);
    WORKS(socketpair, AF_UNIX, SOCK_SEQPACKET, 0, pair);
    WORKS(setsockopt, pair[0], SOL_SOCKET, SO_PASSCRED, COPY(int, 1), sizeof(int));
    struct cmsghdr *control = space(CMSG_SPACE(sizeof(int)));
    *control = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(control), pair, sizeof(int));
    struct msghdr sent = {.msg_iov = &(struct iovec){(void *)TEXT, 26},
                          .msg_iovlen = 1,
                          .msg_control = control,
                          .msg_controllen = CMSG_SPACE(sizeof(int))};
    for (int i = 0; i < 3; i++)
        GIVES(26, sendmsg, pair[1], &sent, 0);

    struct msghdr *message = NEW(struct msghdr), before = empty_message();
    *message = before;
    GIVES(26, recvmsg, pair[0], message, 0);
    assert_ptr_equal(message->msg_iov, before.msg_iov);
    assert_int_equal(message->msg_flags, 0);
    assert_int_equal(written_at(before.msg_control),
                     CMSG_SPACE(sizeof(int)) + CMSG_SPACE(sizeof(struct ucred)));
    assert_memory_equal(before.msg_iov[1].iov_base, TEXT + 5, 21);

    *message = empty_message();
    message->msg_controllen = 20;
    GIVES(26, recvmsg, pair[0], message, 0);
    assert_int_equal(message->msg_flags, MSG_CTRUNC);

    *message = empty_message();
    message->msg_iovlen = 1025;
    GIVES(-EMSGSIZE, recvmsg, pair[0], message, 0);
    *message = empty_message();
    message->msg_iov[1].iov_base = space_at_end(10);
    GIVES(-EFAULT, recvmsg, pair[0], message, 0);
    GIVES(-EFAULT, recvmsg, pair[0], space_at_end(20), 0);
    assert_true(MAY_FAIL(socketpair, AF_INET, SOCK_STREAM, 0, NEW(int[2])) < 0);
}

static void several_messages_at_once(void **state) {
    int fd = datagrams(2);
    WORKS(setsockopt, fd, SOL_SOCKET, SO_TIMESTAMP, COPY(int, 1), sizeof(int));
    struct mmsghdr *messages = *NEW(struct mmsghdr[3]);
    for (int i = 0; i < 3; i++)
        messages[i].msg_hdr = empty_message();
    GIVES(2, recvmmsg, fd, messages, 3, MSG_WAITFORONE, COPY(struct timespec, 5, 0));
    assert_int_equal(messages[1].msg_len, 21);
    assert_int_equal(written_at(messages), 2 * sizeof *messages);
    assert_int_equal(written_at(messages[1].msg_hdr.msg_name), sizeof(struct sockaddr_in));
    assert_int_equal(written_at(messages[1].msg_hdr.msg_iov[1].iov_base), 16);
    assert_int_equal(written_at(messages[2].msg_hdr.msg_iov[0].iov_base), 0);
    assert_int_equal(written_at(messages[2].msg_hdr.msg_name), 0);

    /* Each goes back to its sender, which is the same socket. */
    for (int i = 0; i < 2; i++) {
        messages[i].msg_hdr.msg_controllen = 0;
        messages[i].msg_hdr.msg_iovlen = 1;
    }
    GIVES(2, sendmmsg, fd, messages, 2, 0);
    assert_int_equal(messages[1].msg_len, 5);

    struct mmsghdr *last = space_at_end(sizeof *last);
    last->msg_hdr = empty_message();
    GIVES(1, recvmmsg, fd, last, UINT32_MAX, MSG_WAITFORONE, NULL);
}

static void options(void **state) {
    int fd = WORKS(socket, AF_UNIX, SOCK_DGRAM, 0);
    WORKS(getsockopt, fd, SOL_SOCKET, SO_TYPE, space(100), COPY(socklen_t, 100));
    WORKS(getsockopt, fd, SOL_SOCKET, SO_PEERCRED, space(100), COPY(socklen_t, 5));
    GIVES(-ENOPROTOOPT, getsockopt, fd, SOL_SOCKET, 9999, space(8), COPY(socklen_t, 8));
    GIVES(-EFAULT, getsockopt, fd, SOL_SOCKET, SO_TYPE, space(8), NULL);
    struct sock_filter program[] = {BPF_STMT(BPF_LD | BPF_IMM, 1), BPF_STMT(BPF_RET | BPF_K, 99)};
    struct sock_fprog filter = {ARRAY_LENGTH(program), program};
    WORKS(setsockopt, fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter);
    WORKS(getsockopt, fd, SOL_SOCKET, SO_GET_FILTER, space(100), COPY(socklen_t, 2));
}

static void interfaces(void **state) {
    int fd = datagrams(0);
    WORKS(ioctl, fd, SIOCGIFCONF, COPY(struct ifconf, .ifc_len = 0));
    WORKS(ioctl, fd, SIOCGIFCONF, COPY(struct ifconf, .ifc_len = 2000, .ifc_buf = space(2000)));
    WORKS(ioctl, fd, SIOCGIFNAME, COPY(struct ifreq, .ifr_ifindex = 1));
    static const uint32_t requests[] = {SIOCGIFINDEX, SIOCGIFFLAGS,  SIOCGIFADDR,   SIOCGIFNETMASK,
                                        SIOCGIFMTU,   SIOCGIFHWADDR, SIOCGIFTXQLEN, SIOCGIFMAP};
    for (size_t i = 0; i < ARRAY_LENGTH(requests); i++)
        WORKS(ioctl, fd, requests[i], COPY(struct ifreq, .ifr_name = "lo"));
    uint32_t *link = *COPY(uint32_t[2], 0xa /* ETHTOOL_GLINK */, 7);
    MAY_FAIL(ioctl, fd, SIOCETHTOOL,
             COPY(struct ifreq, .ifr_name = "lo", .ifr_data = (void *)link));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_OF_CALLS(addresses_are_cut_to_fit),
        TEST_OF_CALLS(a_result_may_exceed_the_buffer),
        TEST_OF_CALLS(messages_carry_descriptors_and_credentials),
        TEST_OF_CALLS(several_messages_at_once),
        TEST_OF_CALLS(options),
        TEST_OF_CALLS(interfaces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
