// Hides from its own user: becomes undumpable, and maps a file that it can no longer open.
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "support.h"

/* The kernel gives the files of such a process to root. */
static void check_hidden(void) {
    struct stat file;
    CHECK(prctl(PR_GET_DUMPABLE) == 0);
    CHECK(stat("/proc/self/environ", &file) == 0 && (file.st_uid != geteuid() || !geteuid()));
    run_new_code();
}

static void *check_hidden_thread(void *unused) {
    check_hidden();
    return unused;
}

static void pry_into_parent(void) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/mem", getppid());
    if (geteuid() != 0)
        CHECK_FAILS(open(path, O_RDONLY), EACCES);
}

static void crash(void) {
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_CORE, &limit) == 0);
    limit.rlim_cur = limit.rlim_max;
    CHECK(setrlimit(RLIMIT_CORE, &limit) == 0);
    abort();
}

static void run_another_program(void) {
    execl("/bin/sh", "sh", "-c", "test -O /proc/$$/environ", NULL);
    abort();
}

int main(void) {
    CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
    check_hidden();
    run_in_child(check_hidden);
    join_thread(start_thread(check_hidden_thread, NULL));
    run_in_child(pry_into_parent);
    run_in_child(run_another_program);
    int status = wait_status(start_child(crash));
    CHECK(WTERMSIG(status) == SIGABRT && !WCOREDUMP(status));

    unlink("secret");
    int fd = create_file("secret", 's', PAGE);
    CHECK(fchmod(fd, 0) == 0);
    const volatile char *view = map(PAGE, PROT_READ, MAP_SHARED, fd);
    CHECK(pwrite(fd, "t", 1, 0) == 1 && view[0] == 't' && view[1] == 's');
    check_hidden();
    CHECK(prctl(PR_SET_DUMPABLE, 1) == 0 && prctl(PR_GET_DUMPABLE) == 1);
    printf("%d\n", getpid());
}
