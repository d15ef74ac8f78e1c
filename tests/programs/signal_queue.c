// Takes queued real-time signals in order while it computes, then by signalfd and sigwaitinfo.
// counters: soft pmu
#include <sys/signalfd.h>

#include "support.h"

enum { COUNT = 200 };
static volatile int received;
static volatile unsigned long spins, checksum;

static void receive(int number, siginfo_t *info, void *context) {
    (void)number, (void)context;
    CHECK(info->si_code == SI_QUEUE && info->si_value.sival_int == received);
    checksum = checksum * 31 + spins;
    received++;
}

static void send_all(void) {
    for (int i = 0; i < COUNT; i++) {
        CHECK(sigqueue(getppid(), SIGRTMIN, (union sigval){.sival_int = i}) == 0);
        if (i % 20 == 0)
            sched_yield();
    }
}

int main(void) {
    handle(SIGRTMIN, receive, SA_RESTART);
    pid_t child = start_child(send_all);
    while (received < COUNT)
        spins++;
    CHECK(wait_status(child) == 0);

    sigset_t set = mask_signal(SIG_BLOCK, SIGRTMIN);
    int fd = signalfd(-1, &set, 0);
    child = start_child(send_all);
    for (int i = 0; i < COUNT; i += 2) {
        struct signalfd_siginfo first;
        siginfo_t second;
        CHECK(read(fd, &first, sizeof first) == sizeof first);
        CHECK(first.ssi_int == i && (pid_t)first.ssi_pid == child);
        CHECK(sigwaitinfo(&set, &second) == SIGRTMIN && second.si_value.sival_int == i + 1);
    }
    CHECK(wait_status(child) == 0);
    printf("%lu\n", checksum);
}
