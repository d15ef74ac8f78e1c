// Busy children, which lanes like to move, stop whenever they are told to.
// counters: soft pmu
// slow: lanes snapshots
#include "support.h"

enum { CHILDREN = 2, STOPS = 28 };

static _Noreturn void *sleep_on(void *unused) {
    for (;;)
        pause();
}

static void work(void) {
    for (volatile long count = 0;; count++)
        continue;
}

static void work_beside_sleeper(void) {
    start_thread(sleep_on, NULL);
    work();
}

int main(void) {
    pid_t children[CHILDREN] = {start_child(work), start_child(work_beside_sleeper)};
    for (int i = 0, status; i < STOPS; i++) {
        pid_t child = children[i % CHILDREN];
        usleep(i % 7 * 500);
        CHECK(kill(child, SIGSTOP) == 0);
        CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
        CHECK(kill(child, SIGCONT) == 0);
        CHECK(waitpid(child, &status, WCONTINUED) == child && WIFCONTINUED(status));
    }
    for (int i = 0; i < CHILDREN; i++)
        CHECK(kill(children[i], SIGKILL) == 0 && wait_status(children[i]) == SIGKILL);
    printf("stopped %d and %d\n", children[0], children[1]);
}
