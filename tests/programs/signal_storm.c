// Gets on with its work under a timer that fires faster than a tracer can deliver signals.
// counters: soft pmu
#include <setjmp.h>
#include <sys/time.h>

#include "support.h"

static volatile long handled, done;
static sigjmp_buf back;

static void count(int number, siginfo_t *info, void *context) {
    handled++;
}

static void jump_back(int number, siginfo_t *info, void *context) {
    siglongjmp(back, 1);
}

static void set_timer(long interval_us) {
    struct itimerval timer = {{0, interval_us}, {0, interval_us}};
    CHECK(setitimer(ITIMER_REAL, &timer, NULL) == 0);
}

static void work(void) {
    while (done < 2000000)
        done++;
}

static void check_own_mask(void) {
    sigset_t mask;
    CHECK(sigprocmask(SIG_BLOCK, NULL, &mask) == 0 && !sigismember(&mask, SIGALRM));
}

int main(void) {
    handle(SIGALRM, count, SA_RESTART);
    set_timer(40);
    work();
    for (int i = 0; i < 100; i++)
        check_own_mask();
    for (int i = 0; i < 5; i++)
        run_in_child(check_own_mask);
    for (long until = handled + 200; handled < until;)
        continue;

    done = 0;
    if (sigsetjmp(back, true) == 0)
        handle(SIGALRM, jump_back, 0);
    work();

    signal(SIGALRM, SIG_IGN);
    done = 0;
    work();
    set_timer(0);
    printf("%ld\n", handled);
}
