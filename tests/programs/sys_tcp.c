// Streams data over its own loopback TCP connection and queries the socket's queues and state.
#include <arpa/inet.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "check.h"

enum { TOTAL = 1 << 20 };
static unsigned char payload[TOTAL];
static struct sockaddr_in server = {.sin_family = AF_INET};

static void *client(void *unused) {
    int fd = socket(AF_INET, SOCK_STREAM, 0), unsent = -1;
    char reply;
    CHECK(connect(fd, (struct sockaddr *)&server, sizeof server) == 0);
    CHECK(send(fd, payload, TOTAL, 0) == TOTAL);
    CHECK(ioctl(fd, SIOCOUTQNSD, &unsent) == 0 && unsent >= 0 && unsent <= TOTAL);
    CHECK(shutdown(fd, SHUT_WR) == 0 && recv(fd, &reply, 1, 0) == 1 && reply == 'k');
    printf("%d bytes were unsent when send returned\n", unsent);
    return unused;
}

int main(void) {
    unsigned seed;
    CHECK(getentropy(&seed, sizeof seed) == 0);
    for (int i = 0; i < TOTAL; i++)
        payload[i] = rand_r(&seed);

    int listener = socket(AF_INET, SOCK_STREAM, 0);
    socklen_t length = sizeof server;
    server.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    CHECK(bind(listener, (struct sockaddr *)&server, length) == 0 && listen(listener, 1) == 0);
    CHECK(getsockname(listener, (struct sockaddr *)&server, &length) == 0);

    pthread_t thread;
    struct sockaddr_in peer;
    CHECK(pthread_create(&thread, NULL, client, NULL) == 0);
    int fd = accept4(listener, (struct sockaddr *)&peer, &length, SOCK_CLOEXEC), queued = 0;
    CHECK(fd >= 0 && length == sizeof peer && peer.sin_addr.s_addr == server.sin_addr.s_addr);

    static unsigned char buffer[50000];
    CHECK(recv(fd, buffer, 1, MSG_PEEK) == 1 && buffer[0] == payload[0]);
    CHECK(ioctl(fd, FIONREAD, &queued) == 0 && queued > 0);
    long total = 0, reads = 0, got;
    for (; (got = recv(fd, buffer, sizeof buffer, 0)) > 0; total += got, reads++)
        CHECK(total + got <= TOTAL && memcmp(buffer, payload + total, got) == 0);

    struct tcp_info info;
    length = sizeof info;
    CHECK(getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length) == 0);
    CHECK(total == TOTAL && info.tcpi_state == TCP_CLOSE_WAIT);
    CHECK(send(fd, "k", 1, 0) == 1 && pthread_join(thread, NULL) == 0);
    printf("port %d to %d, %d queued, %ld reads, rtt %u us\n", ntohs(peer.sin_port),
           ntohs(server.sin_port), queued, reads, info.tcpi_rtt);
    return 0;
}
