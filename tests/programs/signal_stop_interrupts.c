// A stop makes the waits fail that Linux does not restart. Only an outsider can stop a pid
// namespace's first process.
#include <sys/epoll.h>

#include "support.h"

static void wait_for_events(void) {
    CHECK_FAILS(epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, 20000), EINTR);
}

static void wait_for_signal(void) {
    sigset_t set = mask_signal(SIG_BLOCK, SIGUSR1);
    CHECK_FAILS(sigtimedwait(&set, NULL, &(struct timespec){.tv_sec = 20}), EINTR);
}

static void interrupt(void (*wait)(void), bool awaits_stop) {
    pid_t child = start_child(wait);
    int status;
    await_state(child, 'S');
    CHECK(kill(child, SIGSTOP) == 0);
    if (awaits_stop)
        CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
    CHECK(kill(child, SIGCONT) == 0 && wait_status(child) == 0);
}

static void stop_init(void) {
    CHECK(kill(1, SIGSTOP) == 0 && kill(1, SIGTSTP) == 0);
}

static void be_init(void) {
    stop_init();
    run_in_child(stop_init);
}

static void sleep_on(void) {
    for (;;)
        pause();
}

static void stop_from_inside(void) {
    enter_namespaces(CLONE_NEWPID);
    pid_t init = start_child(be_init);
    int status;
    CHECK(waitpid(init, &status, WUNTRACED) == init && kill(init, 0) != 0 && status == 0);
}

static void stop_from_outside(void) {
    enter_namespaces(CLONE_NEWPID);
    pid_t init = start_child(sleep_on);
    int status;
    CHECK(kill(init, SIGSTOP) == 0 && waitpid(init, &status, WUNTRACED) == init);
    CHECK(WIFSTOPPED(status) && kill(init, SIGKILL) == 0 && wait_status(init) == SIGKILL);
}

int main(void) {
    for (int awaits_stop = 0; awaits_stop < 2; awaits_stop++) {
        interrupt(wait_for_events, awaits_stop);
        interrupt(wait_for_signal, awaits_stop);
    }
    run_in_child(stop_from_inside);
    run_in_child(stop_from_outside);
    printf("%d\n", getpid());
}
