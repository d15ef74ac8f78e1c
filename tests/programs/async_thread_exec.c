// Calls exec from a thread that is not the leader while other threads spin and block.
// flags: -static
// counters: soft pmu step>soft
#include <dirent.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "check.h"

static volatile unsigned long spins;

// With no conditional branch to count, replay may have to stop at every pass, so passes are slow.
static void *spin(void *unused) {
    for (;; spins++)
        asm volatile(".rept 32; pause; .endr");
    return unused;
}

static void *replace_image(void *unused) {
    char pid[16];
    while (spins == 0)
        usleep(1000);
    CHECK(gettid() != getpid());
    snprintf(pid, sizeof pid, "%d", getpid());
    printf("thread %d of %s execs after %lu spins\n", gettid(), pid, spins);
    fflush(stdout);
    execl("/proc/self/exe", "replaced", pid, NULL);
    exit(1);
}

static int count_threads(void) {
    DIR *tasks = opendir("/proc/self/task");
    int count = 0;
    CHECK(tasks != NULL);
    for (struct dirent *entry; (entry = readdir(tasks)) != NULL;)
        count += entry->d_name[0] != '.';
    closedir(tasks);
    return count;
}

int main(int argc, char **argv) {
    if (argc > 1) {
        CHECK(getpid() == atoi(argv[1]) && gettid() == getpid());
        CHECK(count_threads() == 1 && spins == 0);
        printf("new image runs as %d with stack %p\n", gettid(), (void *)&argc);
        return 0;
    }
    pthread_t spinner, replacer;
    CHECK(pthread_create(&spinner, NULL, spin, NULL) == 0);
    CHECK(pthread_create(&replacer, NULL, replace_image, NULL) == 0);
    pthread_join(replacer, NULL);
    return 1;
}
