// Receives descriptors and credentials over a Unix socket and maps one of the descriptors.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static void send_descriptors(int socket) {
    long secret;
    int ends[2], memory = memfd_create("passed", 0);
    CHECK(getentropy(&secret, 8) == 0 && pipe(ends) == 0);
    CHECK(write(memory, &secret, 8) == 8 && write(ends[1], &secret, 8) == 8);

    int fds[] = {memory, ends[0]};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fds)] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&secret, 8},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(sizeof fds);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(header), fds, sizeof fds);
    _exit(sendmsg(socket, &message, 0) != 8);
}

int main(void) {
    int pair[2], fds[2] = {-1, -1}, status;
    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair) == 0);
    CHECK(setsockopt(pair[0], SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) == 0);
    pid_t child = fork();
    if (child == 0)
        send_descriptors(pair[1]);
    CHECK(close(pair[1]) == 0);

    long secret, from_pipe;
    struct ucred sender = {0};
    _Alignas(struct cmsghdr) char control[256];
    struct msghdr message = {.msg_iov = &(struct iovec){&secret, 8},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    CHECK(recvmsg(pair[0], &message, 0) == 8 && message.msg_flags == 0);
    CHECK(message.msg_controllen == CMSG_SPACE(sizeof fds) + CMSG_SPACE(sizeof sender));
    for (struct cmsghdr *h = CMSG_FIRSTHDR(&message); h != NULL; h = CMSG_NXTHDR(&message, h)) {
        if (h->cmsg_type == SCM_RIGHTS)
            memcpy(fds, CMSG_DATA(h), sizeof fds);
        else
            memcpy(&sender, CMSG_DATA(h), sizeof sender);
    }
    CHECK(sender.pid == child && sender.uid == getuid());
    CHECK(waitpid(child, &status, 0) == child && status == 0);

    long *view = mmap(NULL, 4096, PROT_READ, MAP_SHARED, fds[0], 0);
    CHECK(view != MAP_FAILED && *view == secret);
    CHECK(read(fds[1], &from_pipe, 8) == 8 && from_pipe == secret);
    printf("process %d sent fds %d and %d holding %lx\n", sender.pid, fds[0], fds[1], *view);
    return 0;
}
