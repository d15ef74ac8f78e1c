// Reads the clocks in every way that the vdso has, while signals and another thread look at the
// answers. A replay differs if either could see an answer that is not yet in the trace.
// flags: -pthread
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

static struct timespec now;
static struct timeval day;
static time_t seconds;
static unsigned cpu, node;
static _Atomic unsigned long seen, signals, is_over;

static void look(void) {
    __asm__ volatile("" ::: "memory");
    seen = seen * 31 + now.tv_sec + now.tv_nsec + day.tv_sec + day.tv_usec + seconds + cpu + node;
}

static void on_alarm(int number) {
    (void)number;
    look();
    signals++;
}

static void *watch(void *unused) {
    while (!is_over) {
        look();
        usleep(500);
    }
    return unused;
}

/* As a library that has found no vdso makes it. */
static long read_clock_into(void *target) {
    long result;
    __asm__ volatile("mov %1, %%eax; syscall"
                     : "=a"(result)
                     : "i"(SYS_clock_gettime), "D"(CLOCK_MONOTONIC), "S"(target)
                     : "rcx", "r11", "memory");
    return result;
}

static void check_bad_pointers(void) {
    char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(pages + 4096, 4096, PROT_READ) == 0);
    CHECK(read_clock_into(pages + 1) == 0);
    CHECK(read_clock_into(NULL) == -EFAULT && read_clock_into((void *)8) == -EFAULT);
    CHECK(read_clock_into(pages + 4096) == -EFAULT && read_clock_into(pages + 4088) == -EFAULT);
    CHECK(clock_gettime(99, &now) == -1 && errno == EINVAL);
    CHECK(clock_getres(CLOCK_MONOTONIC, NULL) == 0);
}

static void check_each_cpu(void) {
    cpu_set_t allowed, one;
    CHECK(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    for (int i = 0; i < CPU_SETSIZE; i++) {
        CPU_ZERO(&one);
        CPU_SET(i, &one);
        if (CPU_ISSET(i, &allowed))
            CHECK(sched_setaffinity(0, sizeof one, &one) == 0 && sched_getcpu() == i);
    }
}

int main(void) {
    check_bad_pointers();
    pthread_t watcher;
    CHECK(pthread_create(&watcher, NULL, watch, NULL) == 0);
    CHECK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL) == 0);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 400}, {0, 400}}, NULL) == 0);
    long last = 0;
    for (int round = 0; round < 30000 && signals < 300; round++) {
        for (int i = 0; i < 4; i++) {
            now = (struct timespec){0};
            CHECK(clock_gettime(CLOCK_MONOTONIC, &now) == 0);
            CHECK(now.tv_sec * 1000000000 + now.tv_nsec >= last);
            last = now.tv_sec * 1000000000 + now.tv_nsec;
        }
        CHECK(clock_getres(CLOCK_REALTIME, &now) == 0 && now.tv_sec == 0 && now.tv_nsec > 0);
        CHECK(time(&seconds) == seconds && time(NULL) >= seconds);
        CHECK(gettimeofday(&day, NULL) == 0 && day.tv_sec >= seconds && day.tv_usec < 1000000);
        cpu = node = ~0U;
        CHECK(getcpu(&cpu, &node) == 0 && cpu < CPU_SETSIZE && node != ~0U);
    }
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL) == 0);
    is_over = 1;
    CHECK(pthread_join(watcher, NULL) == 0);
    check_each_cpu();
    printf("%lx\n", seen);
    return 0;
}
