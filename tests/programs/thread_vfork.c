// Runs vfork children that store to the parent, block on its other thread, exec and fail to exec.
#include <spawn.h>

#include "support.h"

static int ends[2];
static volatile pid_t child_id;

static void *release_child(void *unused) {
    while (!child_id)
        sched_yield();
    CHECK(write(ends[1], "x", 1) == 1);
    return unused;
}

int main(void) {
    static char byte;
    CHECK(pipe(ends) == 0);
    pthread_t thread = start_thread(release_child, NULL);
    pid_t child = vfork();
    if (child == 0) {
        child_id = getpid();
        if (read(ends[0], &byte, 1) == 1 && dup2(ends[1], STDOUT_FILENO) >= 0)
            execl("/bin/echo", "echo", "-n", "y", NULL);
        _exit(1);
    }
    CHECK(child_id == child && byte == 'x' && wait_status(child) == 0);
    CHECK(read(ends[0], &byte, 1) == 1 && byte == 'y');
    join_thread(thread);
    CHECK(posix_spawn(&child, "missing", NULL, NULL, (char *[]){"missing", NULL}, NULL) == ENOENT);
    printf("%d\n", child_id);
}
