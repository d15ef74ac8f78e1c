// The kernel fills a packet socket's ring with no system call of the program's.
#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/random.h>

#include "support.h"

int main(void) {
    enter_namespaces(CLONE_NEWNET);
    int tap = socket(AF_PACKET, SOCK_DGRAM, htons(ETH_P_IP)),
        sender = socket(AF_INET, SOCK_DGRAM, 0);
    if (tap < 0)
        skip("there are no packet sockets");
    CHECK(ioctl(sender, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP}) == 0);
    struct tpacket_req ring = {PAGE, 4, PAGE, 4};
    CHECK(setsockopt(tap, SOL_PACKET, PACKET_RX_RING, &ring, sizeof ring) == 0);
    volatile struct tpacket_hdr *frame = map(4 * PAGE, READ_WRITE, MAP_SHARED, tap);
    CHECK(!(frame->tp_status & TP_STATUS_USER));

    enum { HEADERS = 28 };
    unsigned secret;
    CHECK(getrandom(&secret, sizeof secret, 0) == sizeof secret);
    struct sockaddr_in nobody = {AF_INET, htons(9), {htonl(INADDR_LOOPBACK)}, {0}};
    CHECK(sendto(sender, &secret, sizeof secret, 0, (void *)&nobody, sizeof nobody) ==
          sizeof secret);
    CHECK(poll(&(struct pollfd){tap, POLLIN, 0}, 1, -1) == 1);
    CHECK(frame->tp_status & TP_STATUS_USER);
    CHECK(memcmp((char *)frame + frame->tp_net + HEADERS, &secret, sizeof secret) == 0);
    printf("%u at %u.%06u\n", secret, frame->tp_sec, frame->tp_usec);
}
