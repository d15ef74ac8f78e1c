/* drive_world.h: the files, descriptors and kernel objects that drive_table makes its calls on.
 * A step that fails only leaves a row with less to work on, and the report then names that row. */
#pragma once

#include <linux/filter.h>
#include <linux/keyctl.h>
#include <mqueue.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "../programs/support.h"

/* The descriptors' numbers. Those from FIRST_FEEDER on fill the others. */
enum {
    A_FILE,
    A_PIPE,
    A_DATAGRAM,
    A_STREAM,
    A_TCP,
    A_LISTENER,
    A_TERMINAL,
    A_FOLDER,
    A_DIRECT_FILE,
    A_DEVICE,
    A_PROC_FILE,
    AN_EPOLL,
    A_TIMER,
    A_SIGNAL_READER,
    A_QUEUE,
    A_NAMESPACE,
    PIPE_FEEDER,
    FIRST_FEEDER = PIPE_FEEDER,
    DATAGRAM_FEEDER,
    STREAM_FEEDER,
    TCP_FEEDER,
    TERMINAL_FEEDER,
    DESCRIPTORS
};

enum { PIECE = 40, FILE_BYTES = 100 };

static const char payload[2 * PAGE] = "payload\n";
static struct sockaddr_in tcp_address;
static struct { int queue, semaphores, segment, key; } ids;

static inline void put_at(int number, int fd) {
    fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
    dup2(fd, number);
    close(fd);
}

static inline void put_pair(int type, int reader, int feeder) {
    int ends[2] = {-1, -1};
    socketpair(AF_UNIX, type, 0, ends);
    setsockopt(ends[0], SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int));
    setsockopt(ends[1], SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int));
    put_at(reader, ends[0]);
    put_at(feeder, ends[1]);
}

static inline int connect_to_listener(void) {
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    (void)!connect(fd, (struct sockaddr *)&tcp_address, sizeof tcp_address);
    return fd;
}

static inline void make_sockets(void) {
    static struct sock_filter accept_all[] = {BPF_STMT(BPF_RET | BPF_K, UINT32_MAX)};
    put_pair(SOCK_DGRAM, A_DATAGRAM, DATAGRAM_FEEDER);
    put_pair(SOCK_STREAM, A_STREAM, STREAM_FEEDER);
    setsockopt(A_DATAGRAM, SOL_SOCKET, SO_ATTACH_FILTER, &(struct sock_fprog){1, accept_all},
               sizeof(struct sock_fprog));
    put_at(A_LISTENER, socket(AF_INET, SOCK_STREAM, 0));
    listen(A_LISTENER, SOMAXCONN);
    getsockname(A_LISTENER, (struct sockaddr *)&tcp_address, &(socklen_t){sizeof tcp_address});
    put_at(TCP_FEEDER, connect_to_listener());
    put_at(A_TCP, accept(A_LISTENER, NULL, NULL));
}

static inline void make_files(void) {
    put_at(A_FILE, create_file("file", 'f', FILE_BYTES));
    put_at(A_DIRECT_FILE, open("file", O_RDONLY | O_DIRECT));
    put_at(A_FOLDER, open(".", O_RDONLY));
    put_at(A_DEVICE, open("/dev/urandom", O_RDONLY));
    put_at(A_PROC_FILE, open("/proc/self/status", O_RDONLY));
    put_at(A_NAMESPACE, open("/proc/self/ns/user", O_RDONLY));
    (void)!symlink("file", "link");
    fsetxattr(A_FILE, "user.name", payload, PIECE, 0);
    put_at(TERMINAL_FEEDER, posix_openpt(O_RDWR | O_NOCTTY));
    unlockpt(TERMINAL_FEEDER);
    put_at(A_TERMINAL, ioctl(TERMINAL_FEEDER, TIOCGPTPEER, O_RDWR | O_NOCTTY));
    ioctl(A_TERMINAL, TIOCSCTTY, 0);
}

/* Takes the place of every descriptor that the process has. */
static inline void make_world(void) {
    closefrom(0);
    for (int fd = 0; fd < DESCRIPTORS; fd++)
        eventfd(1, EFD_NONBLOCK);
    int ends[2] = {-1, -1};
    (void)!pipe(ends);
    put_at(A_PIPE, ends[0]);
    put_at(PIPE_FEEDER, ends[1]);
    make_files();
    make_sockets();
    put_at(AN_EPOLL, epoll_create1(0));
    for (int fd = PIPE_FEEDER; fd <= TCP_FEEDER; fd++)
        epoll_ctl(AN_EPOLL, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLOUT});
    put_at(A_TIMER, (int)syscall(SYS_timerfd_create, CLOCK_MONOTONIC, 0));
    sigset_t pending = mask_signal(SIG_BLOCK, SIGINT);
    put_at(A_SIGNAL_READER, signalfd(-1, &pending, 0));
    put_at(A_QUEUE, mq_open("/queue", O_RDWR | O_CREAT, 0600,
                            &(struct mq_attr){.mq_maxmsg = 1, .mq_msgsize = PIECE}));
    mq_unlink("/queue");
    ids.queue = msgget(IPC_PRIVATE, 0600);
    ids.semaphores = semget(IPC_PRIVATE, 4, 0600);
    ids.segment = shmget(IPC_PRIVATE, PAGE, 0600);
    ids.key = (int)syscall(SYS_add_key, "user", "key", payload, PIECE, KEY_SPEC_THREAD_KEYRING);
    syscall(SYS_timer_create, CLOCK_MONOTONIC, NULL, &(int){0});
}

/* Gives a call that takes from `fd` something to take. It comes in two pieces, of which the kernel
 * may count the first and give up halfway through the second. */
static inline void feed(int fd) {
    static char drained[4 * PAGE];
    static const int feeders[DESCRIPTORS] = {
        [A_PIPE] = PIPE_FEEDER, [A_DATAGRAM] = DATAGRAM_FEEDER, [A_STREAM] = STREAM_FEEDER,
        [A_TCP] = TCP_FEEDER,   [A_TERMINAL] = TERMINAL_FEEDER,
    };
    if (feeders[fd]) {
        while (read(fd, drained, sizeof drained) > 0)
            continue;
        (void)!write(feeders[fd], payload, PIECE);
        (void)!write(feeders[fd], payload, fd == A_PIPE ? PAGE : PIECE);
    } else if (fd == A_LISTENER) {
        close(connect_to_listener());
    } else if (fd == A_QUEUE) {
        mq_send(fd, payload, PIECE, 1);
    } else {
        lseek(fd, 0, SEEK_SET);
    }
}

/* The same for the calls that name no descriptor. */
static inline void feed_process(void) {
    syscall(SYS_kill, getpid(), SIGINT);
    msgsnd(ids.queue, payload, PIECE, IPC_NOWAIT);
}
