// A signal that is ignored when it is sent leaves no trace: for no later handler, and for no wait.
#include <poll.h>
#include <sys/signalfd.h>

#include "support.h"

static volatile pid_t reader_id;
static volatile int handled;
static int ends[2];

static void count(int number, siginfo_t *info, void *context) {
    handled++;
}

static void *read_a_byte(void *unused) {
    reader_id = gettid();
    CHECK(read(ends[0], &(char){0}, 1) == 1);
    return NULL;
}

static void handle_too_late(void) {
    CHECK(pipe(ends) == 0);
    pthread_t reader = start_thread(read_a_byte, NULL);
    while (!reader_id)
        sched_yield();
    await_state(reader_id, 'S');
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/status", reader_id);
    CHECK(number_in(open(path, O_RDONLY), "SigBlk:", 16) == 0);
    CHECK(pthread_kill(reader, SIGWINCH) == 0);
    handle(SIGWINCH, count, 0);
    usleep(20000);
    CHECK(write(ends[1], "x", 1) == 1);
    join_thread(reader);
    CHECK(handled == 0);
}

static void end_under_sleeper(void) {
    await_state(getppid(), 'S');
}

/* Only the second counts. */
static void send_two_signals(void) {
    await_state(getppid(), 'S');
    CHECK(kill(getppid(), SIGCHLD) == 0);
    usleep(50000);
    CHECK(kill(getppid(), SIGUSR1) == 0);
}

static void wait_for_default_signal(void) {
    sigset_t set = mask_signal(SIG_BLOCK, SIGUSR1);
    sigaddset(&set, SIGCHLD);
    pid_t child = start_child(end_under_sleeper);
    CHECK_FAILS(sigtimedwait(&set, NULL, &(struct timespec){.tv_nsec = 100000000}), EAGAIN);
    CHECK(wait_status(child) == 0);

    int fd = signalfd(-1, &set, 0);
    struct signalfd_siginfo taken;
    child = start_child(end_under_sleeper);
    CHECK(poll(&(struct pollfd){fd, POLLIN, 0}, 1, 100) == 0 && wait_status(child) == 0);
    pid_t sender = start_child(send_two_signals);
    child = start_child(end_under_sleeper);
    CHECK(read(fd, &taken, sizeof taken) == sizeof taken && taken.ssi_signo == SIGUSR1);
    CHECK(wait_status(child) == 0 && wait_status(sender) == 0);

    mask_signal(SIG_BLOCK, SIGCHLD);
    child = start_child(end_under_sleeper);
    CHECK(sigwaitinfo(&set, NULL) == SIGCHLD && wait_status(child) == 0);
    child = start_child(end_under_sleeper);
    CHECK(read(fd, &taken, sizeof taken) == sizeof taken && taken.ssi_pid == (uint32_t)child);
}

int main(void) {
    run_in_child(handle_too_late);
    wait_for_default_signal();
    printf("%d\n", getpid());
}
