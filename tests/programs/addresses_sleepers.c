// Reserves the low 4 GiB, as an emulator does, and then more, while other threads sleep in calls.
// It has a seccomp filter by then, and ends by starting a program that has the usual layout.
// flags: -static-pie -fPIE
// counters: soft none pmu step>soft soft>step
// slow: step>soft soft>step
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/uio.h>

#include "addresses.h"

enum { READER, GATHERER, POLLER, SLEEPERS };
static int pipes[SLEEPERS][2];
static _Atomic pid_t ids[SLEEPERS];

static void *sleep_in_call(void *argument) {
    long kind = (long)argument;
    char text[6] = "";
    struct iovec halves[] = {{text, 2}, {text + 2, 3}};
    struct pollfd wanted = {.fd = pipes[kind][0], .events = POLLIN};
    ids[kind] = gettid();
    if (kind == POLLER)
        CHECK(poll(&wanted, 1, 100000) == 1 && wanted.revents == POLLIN);
    CHECK((kind == GATHERER ? readv(wanted.fd, halves, 2) : read(wanted.fd, text, 5)) == 5);
    CHECK(strcmp(text, "hello") == 0);
    return NULL;
}

/* Moving takes mremap, which the program denies itself. */
static void forbid_mremap(void) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mremap, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code}) == 0);
}

static void take_beside_sleepers(char *start, size_t size, char *page) {
    pthread_t threads[SLEEPERS];
    for (long i = 0; i < SLEEPERS; i++) {
        ids[i] = 0;
        CHECK(pipe(pipes[i]) == 0);
        threads[i] = start_thread(sleep_in_call, (void *)i);
        while (!ids[i])
            sched_yield();
        await_state(ids[i], 'S');
    }
    map_at(start, size, MAP_FIXED);
    use_page(page);
    for (int i = 0; i < SLEEPERS; i++) {
        CHECK(write(pipes[i][1], "hello", 5) == 5);
        join_thread(threads[i]);
    }
    CHECK(((long *)page)[0] == getpid() && ((long *)page)[16] == 0);
}

int main(int argc, char **argv) {
    if (argc > 1) {
        use_page(map_at(LOW_DATA, PAGE, MAP_FIXED));
        return 0;
    }
    take_beside_sleepers((char *)0x10000, 4 * GIB - 0x10000, LOW_DATA);
    forbid_mremap();
    take_beside_sleepers(OWN_UNIT, 64 * GIB, FIRST_BLOCK + (long)LOW_DATA);
    CHECK_FAILS(mremap(LOW_DATA, PAGE, PAGE, 0), EPERM);
    execl("/proc/self/exe", argv[0], "again", NULL);
    return 1;
}
