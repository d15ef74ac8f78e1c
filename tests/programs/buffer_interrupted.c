// Takes timer signals all through buffered calls, and has two such calls sleep until they meet.
// counters: soft
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>
#include <x86intrin.h>

#include "check.h"

static volatile sig_atomic_t alarms;

static void on_alarm(int number) {
    alarms += getpid() > 0;
}

static void meet_at_fifo(void) {
    int status;
    CHECK(mkfifo("fifo", 0600) == 0);
    if (fork() == 0)
        _exit(open("fifo", O_WRONLY) < 0);
    CHECK(open("fifo", O_RDONLY) >= 0 && wait(&status) > 0 && status == 0);
}

int main(void) {
    meet_at_fifo();
    int fd = open("counted", O_RDWR | O_CREAT, 0600);
    struct timeval period = {.tv_usec = 1500};
    CHECK(signal(SIGALRM, on_alarm) != SIG_ERR);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL) == 0);
    unsigned long passes = 0, digest = 0, back;
    // A call that was made twice, or not at all, would show in the file's offset.
    for (; alarms < 150; passes++) {
        CHECK(write(fd, &passes, sizeof passes) == sizeof passes);
        CHECK(lseek(fd, 0, SEEK_CUR) == (off_t)((passes + 1) * sizeof passes));
        CHECK(pread(fd, &back, sizeof back, passes * sizeof passes) == sizeof back &&
              back == passes);
        char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(page != MAP_FAILED && ++*page == 1 && munmap(page, 4096) == 0);
        digest = digest * 31 + __rdtsc();
    }
    printf("%lu passes, digest %lx\n", passes, digest);
}
