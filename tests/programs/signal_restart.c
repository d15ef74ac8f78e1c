// Interrupts blocked calls with handled, ignored and stopping signals, and checks which restart.
#include <poll.h>
#include <sys/epoll.h>
#include <time.h>

#include "support.h"

static int ends[2];
static volatile int arrivals;
static int signal_to_send;

static void count(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
    arrivals++;
}

static void interrupt_then_write(void) {
    await_state(getppid(), 'S');
    CHECK(kill(getppid(), signal_to_send) == 0);
    if (signal_to_send == SIGSTOP) {
        usleep(20000);
        CHECK(kill(getppid(), SIGCONT) == 0);
    }
    await_state(getppid(), 'S');
    CHECK(write(ends[1], "x", 1) == 1);
}

static long call_read(void) {
    char byte = 0;
    long result = read(ends[0], &byte, 1);
    CHECK(result < 0 || (byte == 'x' && write(ends[1], &byte, 1) == 1));
    return result;
}

static long call_poll(void) {
    struct pollfd wanted = {.fd = ends[0], .events = POLLIN};
    long result = poll(&wanted, 1, 100000);
    CHECK(result < 0 || wanted.revents == POLLIN);
    return result;
}

static long call_epoll(void) {
    struct epoll_event event = {.events = EPOLLIN};
    int set = epoll_create1(0);
    CHECK(epoll_ctl(set, EPOLL_CTL_ADD, ends[0], &event) == 0);
    return epoll_wait(set, &event, 1, -1);
}

static long call_sleep(void) {
    struct timespec left = {0};
    long result = nanosleep(&(struct timespec){.tv_sec = 1000}, &left);
    CHECK(left.tv_sec > 0 && left.tv_sec <= 1000);
    printf("%ld ns\n", left.tv_nsec);
    return result;
}

static void expect(long (*call)(void), int number, bool completes) {
    char byte;
    signal_to_send = number;
    pid_t child = start_child(interrupt_then_write);
    long result = call();
    CHECK(completes ? result == 1 : result == -1 && errno == EINTR);
    CHECK(wait_status(child) == 0 && read(ends[0], &byte, 1) == 1);
}

static void try_all(void) {
    handle(SIGUSR1, count, SA_RESTART);
    handle(SIGUSR2, count, 0);
    expect(call_read, SIGUSR1, true);
    expect(call_read, SIGUSR2, false);
    expect(call_read, SIGWINCH, true);
    expect(call_read, SIGSTOP, true);
    expect(call_poll, SIGUSR1, false);
    expect(call_poll, SIGWINCH, true);
    expect(call_poll, SIGSTOP, true);
    expect(call_epoll, SIGUSR1, false);
    expect(call_epoll, SIGWINCH, true);
    expect(call_sleep, SIGUSR1, false);
}

static void *idle(void *unused) {
    for (;;)
        pause();
    return unused;
}

/* With a second thread, the calls write to scratch memory. */
static void try_alone_and_with_thread(void) {
    try_all();
    mask_signal(SIG_BLOCK, SIGUSR1);
    mask_signal(SIG_BLOCK, SIGUSR2);
    start_thread(idle, NULL);
    mask_signal(SIG_UNBLOCK, SIGUSR1);
    mask_signal(SIG_UNBLOCK, SIGUSR2);
    try_all();
    CHECK(arrivals == 10);
}

int main(void) {
    CHECK(pipe(ends) == 0);
    run_in_child(try_alone_and_with_thread);
}
