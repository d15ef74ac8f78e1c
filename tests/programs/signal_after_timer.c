// Each signal that it sends itself runs the handler at once, whatever a timer has done before.
#include <sys/time.h>

#include "support.h"

static volatile int raised, fired;

static void count(int number, siginfo_t *info, void *context) {
    *(info->si_code == SI_KERNEL ? &fired : &raised) += 1;
}

static void set_timer(long interval_us) {
    struct itimerval timer = {{0, interval_us}, {0, interval_us}};
    CHECK(setitimer(ITIMER_REAL, &timer, NULL) == 0);
}

static void raise_many(void) {
    for (int i = 0; i < 100; i++) {
        int before = raised;
        CHECK(raise(SIGALRM) == 0 && raised == before + 1);
    }
}

static void run_timer(long interval_us, int times) {
    set_timer(interval_us);
    for (fired = 0; fired < times;)
        getppid();
    raise_many();
    set_timer(0);
    int before = fired;
    raise_many();
    CHECK(fired == before);
}

int main(void) {
    handle(SIGALRM, count, 0);
    run_timer(20000, 10);
    run_timer(50, 100);
    printf("%d\n", fired);
}
