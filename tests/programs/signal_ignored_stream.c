// Waits with timeouts under an endless stream of a signal that it ignores. Each wait must still
// end.
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/sem.h>

#include "support.h"

static void pester(void) {
    CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
    while (kill(getppid(), SIGWINCH) == 0)
        usleep(500);
}

int main(void) {
    const struct timespec timeout = {.tv_nsec = 150000000};
    pid_t child = start_child(pester);
    struct epoll_event event;
    CHECK(epoll_wait(epoll_create1(0), &event, 1, 150) == 0);
    sigset_t set = mask_signal(SIG_BLOCK, SIGUSR1);
    CHECK_FAILS(sigtimedwait(&set, NULL, &timeout), EAGAIN);
    int id = semget(IPC_PRIVATE, 1, 0600);
    CHECK_FAILS(semtimedop(id, &(struct sembuf){.sem_op = -1}, 1, &timeout), EAGAIN);
    CHECK(semctl(id, 0, IPC_RMID) == 0);
    CHECK(kill(child, SIGKILL) == 0 && wait_status(child) == SIGKILL);
    printf("%d\n", child);
}
