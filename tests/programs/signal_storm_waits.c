// Waits that bring their own mask still time out under a very fast timer, handled or ignored.
// counters: soft pmu
#include <poll.h>
#include <sys/epoll.h>
#include <sys/time.h>

#include "support.h"

static volatile long handled, children;
static sigset_t none;

static void count(int number, siginfo_t *info, void *context) {
    *(number == SIGALRM ? &handled : &children) += 1;
}

static void set_timer(long interval_us) {
    struct itimerval timer = {{0, interval_us}, {0, interval_us}};
    CHECK(setitimer(ITIMER_REAL, &timer, NULL) == 0);
}

/* Unlike the C library's, these calls count the time down. */
static void wait_out_the_rest(void) {
    struct timespec left = {.tv_nsec = 300000000};
    while (syscall(SYS_ppoll, NULL, 0, &left, &none, 8) != 0)
        CHECK(errno == EINTR);
    const uintptr_t masks[][2] = {{(uintptr_t)&none, 8}, {0, 8}};
    for (int i = 0; i < 2; i++) {
        left.tv_nsec = 300000000;
        while (syscall(SYS_pselect6, 0, NULL, NULL, NULL, &left, masks[i]) != 0)
            CHECK(errno == EINTR);
    }
}

static void nap(void) {
    usleep(30000);
}

int main(void) {
    const struct timespec timeout = {.tv_nsec = 200000000};
    sigemptyset(&none);
    handle(SIGALRM, count, 0);
    set_timer(50);
    wait_out_the_rest();

    signal(SIGALRM, SIG_IGN);
    set_timer(20);
    CHECK(ppoll(NULL, 0, &timeout, &none) == 0);
    CHECK(pselect(0, NULL, NULL, NULL, &timeout, &none) == 0);
    CHECK(select(0, NULL, NULL, NULL, &(struct timeval){.tv_usec = 100000}) == 0);
    CHECK(epoll_pwait(epoll_create1(0), &(struct epoll_event){0}, 1, 100, &none) == 0);

    handle(SIGCHLD, count, 0);
    mask_signal(SIG_BLOCK, SIGCHLD);
    start_child(nap);
    CHECK_FAILS(ppoll(NULL, 0, NULL, &none), EINTR);
    sigset_t mask;
    CHECK(children == 1 && sigprocmask(SIG_BLOCK, NULL, &mask) == 0);
    CHECK(sigismember(&mask, SIGCHLD) && !sigismember(&mask, SIGALRM));
    set_timer(0);
    printf("%ld\n", handled);
}
