// While a call sleeps, another thread stores to members that the kernel does not write.
#include <poll.h>
#include <sys/socket.h>

#include "support.h"

static int ends[2];
static struct pollfd polled[2];
static struct mmsghdr entry;
static siginfo_t info;
static volatile pid_t sleeper;

static void *sleep_in(void *call) {
    for (int i = 0; i < 4; i++) { /* The first calls stop, and the later need not. */
        ((void (*)(void))call)();
        CHECK(write(ends[0], "", 1) == 1);
    }
    return NULL;
}

static void meddle(void (*call)(void), void (*store_and_wake)(void)) {
    CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
    pthread_t thread = start_thread(sleep_in, (void *)call);
    for (int i = 0; i < 4; i++) {
        while (!sleeper)
            sched_yield();
        await_state(sleeper, 'S');
        sleeper = 0;
        store_and_wake();
        CHECK(read(ends[1], &(char){0}, 1) == 1);
    }
    join_thread(thread);
}

static void call_poll(void) {
    polled[0] = (struct pollfd){ends[0], POLLIN, 0};
    polled[1] = (struct pollfd){ends[0], POLLPRI, 0};
    sleeper = gettid();
    CHECK(poll(polled, 2, -1) == 1 && polled[0].revents == POLLIN && !polled[1].revents);
    CHECK(polled[0].events == POLLOUT && polled[1].fd == -7);
    CHECK(read(ends[0], &(char){0}, 1) == 1);
}

static void change_polled(void) {
    polled[0].events = POLLOUT;
    polled[1].fd = -7;
    polled[1].revents = POLLERR;
    CHECK(write(ends[1], "", 1) == 1);
}

static void receive(bool is_batch) {
    char byte;
    struct iovec piece = {&byte, 1};
    entry = (struct mmsghdr){.msg_hdr = {.msg_iov = &piece, .msg_iovlen = 1}};
    sleeper = gettid();
    CHECK((is_batch ? recvmmsg(ends[0], &entry, 1, 0, NULL)
                    : recvmsg(ends[0], &entry.msg_hdr, 0)) == 1);
    CHECK(byte == 'a' && entry.msg_hdr.msg_flags == MSG_TRUNC && entry.msg_len == is_batch);
    CHECK(!entry.msg_hdr.msg_iov && entry.msg_hdr.msg_iovlen == 9);
}

static void call_recvmsg(void) {
    receive(false);
}

static void call_recvmmsg(void) {
    receive(true);
}

static void change_message(void) {
    entry.msg_hdr.msg_iov = NULL;
    entry.msg_hdr.msg_iovlen = 9;
    CHECK(write(ends[1], "ab", 2) == 2);
}

static void await_byte(void) {
    _exit(read(ends[0], &(char){0}, 1));
}

static void call_waitid(void) {
    pid_t child = start_child(await_byte);
    info = (siginfo_t){0};
    sleeper = gettid();
    CHECK(waitid(P_PID, child, &info, WEXITED) == 0 && info.si_pid == child);
    CHECK(info.si_code == CLD_EXITED && info.si_status == 1 && info.si_utime == 9);
}

static void change_info(void) {
    info.si_utime = 9;
    CHECK(write(ends[1], "", 1) == 1);
}

int main(void) {
    meddle(call_poll, change_polled);
    meddle(call_recvmsg, change_message);
    meddle(call_recvmmsg, change_message);
    meddle(call_waitid, change_info);
}
