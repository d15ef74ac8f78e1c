// Stops a process with spinning and blocked threads by each stopping signal, and continues it.
// counters: soft pmu
#include "support.h"

static volatile unsigned long *progress;

static void *spin(void *unused) {
    for (;;)
        if (++*progress == 0)
            return unused;
}

static void *block(void *unused) {
    for (;;)
        pause();
    return unused;
}

static void be_busy(void) {
    CHECK(setpgid(0, 0) == 0); /* An orphaned group would ignore all but SIGSTOP. */
    start_thread(spin, NULL);
    start_thread(block, NULL);
    spin(NULL);
}

int main(void) {
    static const int numbers[] = {SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGSTOP};
    progress = map(PAGE, READ_WRITE, MAP_SHARED, -1);
    for (size_t i = 1; i < 4; i++)
        signal(numbers[i], SIG_DFL);
    pid_t child = start_child(be_busy);
    unsigned long seen = 0;
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        int status;
        while (*progress == seen)
            sched_yield();
        CHECK(kill(child, numbers[i]) == 0 && waitpid(child, &status, WUNTRACED) == child);
        CHECK(WIFSTOPPED(status) && WSTOPSIG(status) == numbers[i]);
        seen = *progress;
        usleep(15000);
        CHECK(*progress == seen);
        printf("%lu\n", seen);
        if (i < 4)
            CHECK(kill(child, SIGCONT) == 0 && waitpid(child, &status, WCONTINUED) == child &&
                  WIFCONTINUED(status));
    }
    CHECK(kill(child, SIGKILL) == 0 && wait_status(child) == SIGKILL);
}
