// Sleeps in calls that seldom do, until another task acts: opening a FIFO, and locking a file.
#include <sys/file.h>
#include <sys/stat.h>

#include "support.h"

static pid_t sleeper;

static void open_other_end(void) {
    await_state(sleeper, 'S');
    CHECK(write(open("fifo", O_WRONLY), &sleeper, sizeof sleeper) == sizeof sleeper);
}

static void *open_in_thread(void *unused) {
    open_other_end();
    return unused;
}

static void *unlock(void *fd) {
    await_state(sleeper, 'S');
    CHECK(close((intptr_t)fd) == 0);
    return NULL;
}

static void receive(void) {
    pid_t received;
    int fd = open("fifo", O_RDONLY);
    CHECK(read(fd, &received, sizeof received) == sizeof received && received == sleeper);
    CHECK(close(fd) == 0 && unlink("fifo") == 0);
    printf("%d\n", received);
}

int main(void) {
    sleeper = getpid();
    CHECK(mkfifo("fifo", 0600) == 0);
    pid_t child = start_child(open_other_end);
    receive();
    CHECK(wait_status(child) == 0 && mkfifo("fifo", 0600) == 0);
    pthread_t thread = start_thread(open_in_thread, NULL);
    receive();
    join_thread(thread);

    intptr_t holder = create_file("data", 'd', 1);
    CHECK(flock(holder, LOCK_EX) == 0);
    thread = start_thread(unlock, (void *)holder);
    CHECK(flock(open("data", O_RDONLY), LOCK_EX) == 0);
    join_thread(thread);
}
