// Carries on after the leader has exited: maps a file, forks, runs new code, then exits or execs.
#include "support.h"

static pthread_t leader;
static bool execs;

static void *outlive(void *unused) {
    join_thread(leader);
    await_state(getpid(), 'Z');
    CHECK(*(char *)map(PAGE, PROT_READ, MAP_PRIVATE, create_file("data", 'a', PAGE)) == 'a');
    run_new_code();
    run_in_child(run_new_code);
    dprintf(STDOUT_FILENO, "%d outlives %d\n", gettid(), getpid());
    if (execs)
        execl("/bin/sh", "sh", "-c", "echo $$; exit 5", NULL);
    exit(4);
    return unused;
}

static void leave_first(void) {
    leader = pthread_self();
    start_thread(outlive, NULL);
    pthread_exit(NULL);
}

int main(void) {
    CHECK(wait_status(start_child(leave_first)) == W_EXITCODE(4, 0));
    execs = true;
    CHECK(wait_status(start_child(leave_first)) == W_EXITCODE(5, 0));
}
