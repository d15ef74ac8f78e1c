// Uses thread ids, locks and /proc in its own user, pid and mount namespaces, whose first process
// then ends with others alive.
#include <sys/mount.h>
#include <sys/uio.h>

#include "support.h"

static pthread_mutex_t lock;
static volatile char words[2];
static int written[2];

static void *abandon_lock(void *unused) {
    CHECK(gettid() == 2 && pthread_mutex_lock(&lock) == 0);
    return unused;
}

static void show_words(void) {
    char byte;
    CHECK(getpid() == 3 && read(written[0], &byte, 1) == 1 && words[0] == 'v');
    printf("%d %d\n", words[0], words[1]);
}

static void linger(void) {
    pause();
}

static void *end_namespace(void *leader) {
    join_thread((pthread_t)leader);
    exit(0);
}

static void be_first(void) {
    CHECK(getpid() == 1 && getuid() == 0 && raise(SIGTERM) == 0);
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&lock, &kind);
    join_thread(start_thread(abandon_lock, NULL));
    CHECK(pthread_mutex_lock(&lock) == EOWNERDEAD);

    CHECK(pipe(written) == 0);
    pid_t child = start_child(show_words);
    CHECK(process_vm_writev(child, &(struct iovec){"v", 1}, 1, &(struct iovec){(char *)words, 1}, 1,
                            0) == 1);
    if (mount("proc", "/proc", "proc", 0, NULL) == 0) /* A container may forbid it. */
        CHECK(pwrite(open("/proc/3/mem", O_RDWR), "m", 1, (off_t)&words[1]) == 1);
    CHECK(write(written[1], "", 1) == 1 && wait_status(child) == 0);

    CHECK(mount("none", ".", "tmpfs", 0, NULL) == 0);
    run_new_code();
    fflush(stdout);
    CHECK(system("echo $$") == 0);
    start_child(linger);
    start_thread(end_namespace, (void *)pthread_self());
    pthread_exit(NULL);
}

int main(void) {
    enter_namespaces(CLONE_NEWPID | CLONE_NEWNS);
    run_in_child(be_first);
}
