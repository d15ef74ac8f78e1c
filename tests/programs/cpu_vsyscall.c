// Calls the legacy vsyscall page, as programs linked with glibc before 2.14 do, under a timer.
// Where the program's own code runs at full speed, the kernel answers these calls unseen.
// flags: -static
// counters: soft step>soft soft>step
// slow: soft>step
#include <signal.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

#define LEGACY_GETTIMEOFDAY ((long (*)(struct timeval *, void *))0xffffffffff600000)
#define LEGACY_TIME ((long (*)(time_t *))0xffffffffff600400)
#define LEGACY_GETCPU ((long (*)(unsigned *, unsigned *, void *))0xffffffffff600800)

static volatile sig_atomic_t alarmed;

static void on_alarm(int number) {
    alarmed = 1;
}

static void on_fault(int number) {
    skip("this kernel has no vsyscall page");
}

int main(void) {
    struct timeval now;
    time_t seconds;
    unsigned cpu = -1, calls = 0;
    CHECK(signal(SIGSEGV, on_fault) != SIG_ERR && signal(SIGALRM, on_alarm) != SIG_ERR);
    CHECK(LEGACY_TIME(&seconds) == seconds && LEGACY_GETCPU(&cpu, NULL, NULL) == 0 && cpu != -1U);
    for (int round = 0; round < 8; round++) {
        alarmed = 0;
        ualarm(500, 0);
        for (; !alarmed; calls++)
            CHECK(LEGACY_GETTIMEOFDAY(&now, NULL) == 0 && now.tv_sec >= seconds);
    }
    printf("%u calls on CPU %u from %ld\n", calls, cpu, seconds);
}
