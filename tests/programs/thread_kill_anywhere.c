// Kills children that are being born, spinning, blocked, cloning, forking, mapping or in an exec.
// counters: soft pmu
#include <sys/prctl.h>
#include <sys/random.h>

#include "support.h"

static volatile unsigned long *progress;

static void *nothing(void *unused) {
    return unused;
}

static void ignore(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
}

static void spin(void) {
}

static void block(void) {
    pause();
}

static void make_thread(void) {
    join_thread(start_thread(nothing, NULL));
}

static void make_process(void) {
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    wait_status(child);
}

static void map_file(void) {
    int fd = create_file("data", 'a', PAGE);
    munmap(map(PAGE, READ_WRITE, MAP_SHARED, fd), PAGE);
    close(fd);
}

static void take_signal(void) {
    raise(SIGUSR1);
}

static void replace_image(void) {
    execl("/bin/sleep", "sleep", "1000", NULL);
}

static void (*activity)(void);

static void repeat(void) {
    while (++*progress)
        activity();
}

int main(void) {
    static void (*const activities[])(void) = {spin,     block,       make_thread,  make_process,
                                               map_file, take_signal, replace_image};
    progress = map(PAGE, READ_WRITE, MAP_SHARED, -1);
    handle(SIGUSR1, ignore, 0);
    CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    for (int round = 0; round < 42; round++) {
        unsigned char turns;
        CHECK(getrandom(&turns, 1, 0) == 1);
        activity = activities[round % 7];
        pid_t child = start_child(repeat);
        for (turns %= 4; turns > 0; turns--)
            sched_yield();
        CHECK(kill(child, SIGKILL) == 0 && wait_status(child) == SIGKILL);
        printf("%lu\n", *progress);
    }
    while (wait(NULL) > 0)
        continue;
    CHECK(errno == ECHILD);
}
