// What happens to a thread while it sleeps in a call: its buffer goes, reprise's memory moves, a
// seccomp filter comes, or a timer keeps interrupting it.
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>

#include "support.h"

static int ends[2], flags;
static char *buffer;
static volatile pid_t sleeper;

/* The first calls give the thread what it needs to sleep without a stop. */
static void *receive(void *argument) {
    char warm_up[2 * PAGE];
    mask_signal(SIG_BLOCK, SIGSEGV);
    for (int i = 0; i < 2; i++) {
        sleeper = gettid();
        CHECK(recv(ends[0], warm_up, sizeof warm_up, 0) == 6);
    }
    sleeper = gettid();
    long result = recv(ends[0], buffer, 2 * PAGE, flags);
    sigset_t mask;
    CHECK(pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0 && sigismember(&mask, SIGSEGV));
    return result < 0 ? argument : (void *)result;
}

static void await_sleeper(void) {
    while (!sleeper)
        sched_yield();
    await_state(sleeper, 'S');
    sleeper = 0;
}

static pthread_t start_sleeper(void) {
    buffer = memset(map(2 * PAGE, READ_WRITE, MAP_PRIVATE, -1), 'k', 2 * PAGE);
    pthread_t thread = start_thread(receive, NULL);
    for (int i = 0; i < 2; i++) {
        await_sleeper();
        CHECK(write(ends[1], "before", 6) == 6);
    }
    await_sleeper();
    return thread;
}

static void connect_ends(void) {
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(listener, (void *)&address, sizeof address) == 0 && listen(listener, 1) == 0);
    CHECK(getsockname(listener, (void *)&address, &(socklen_t){sizeof address}) == 0);
    ends[1] = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(connect(ends[1], (void *)&address, sizeof address) == 0);
    ends[0] = accept(listener, NULL, NULL);
}

static void discards(void) {
    connect_ends();
    flags = MSG_TRUNC;
    pthread_t thread = start_sleeper();
    CHECK(write(ends[1], "after", 5) == 5 && join_thread(thread) == (void *)5 && *buffer == 'k');
}

static void loses_buffer(void) {
    static const char bytes[2 * PAGE] = "lost";
    connect_ends();
    pthread_t thread = start_sleeper();
    CHECK(munmap(buffer + PAGE, PAGE) == 0);
    CHECK(write(ends[1], bytes, sizeof bytes) == sizeof bytes);
    CHECK((uintptr_t)join_thread(thread) <= PAGE);
    printf("%.4s\n", buffer);
}

static void is_protected(void) {
    connect_ends();
    pthread_t thread = start_sleeper();
    CHECK(mprotect(buffer, PAGE, PROT_READ) == 0);
    CHECK(write(ends[1], "after", 5) == 5 && !join_thread(thread) && *buffer == 'k');
}

enum { LONG_READ = 8 * PAGE };

static void *read_long(void *unused) {
    char warm_up[LONG_READ];
    for (int i = 0; i < 2; i++) {
        sleeper = gettid();
        CHECK(read(ends[0], warm_up, sizeof warm_up) == 6);
    }
    sleeper = gettid();
    return (char *)unused + read(ends[0], buffer, LONG_READ);
}

static long finish_long_read(size_t size) {
    static const char zeros[LONG_READ];
    pthread_t thread = start_thread(read_long, NULL);
    for (int i = 0; i < 3; i++) {
        await_sleeper();
        CHECK(write(ends[1], zeros, i < 2 ? 6 : size) > 0);
    }
    return (long)join_thread(thread);
}

/* What does not fit before the hole stays in the pipe. */
static void has_hole(void) {
    char rest[LONG_READ];
    CHECK(pipe(ends) == 0);
    for (long hole = PAGE; hole < LONG_READ; hole += PAGE) {
        buffer = memset(map(LONG_READ, READ_WRITE, MAP_PRIVATE, -1), 'k', LONG_READ);
        CHECK(mprotect(buffer + hole, PAGE, PROT_READ) == 0);
        CHECK(finish_long_read(LONG_READ) == hole && buffer[hole] == 'k');
        CHECK(write(ends[1], "", 1) == 1);
        CHECK(read(ends[0], rest, sizeof rest) == LONG_READ - hole + 1);
    }
}

static void *await_word(void *word) {
    sleeper = gettid();
    return (void *)syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, *(int *)word, NULL);
}

/* Reading wakes no one who waits on the buffer, and touches no more of it than it must. */
static void leaves_buffer_alone(void) {
    unsigned char is_resident;
    CHECK(pipe(ends) == 0);
    buffer = map(LONG_READ, READ_WRITE, MAP_PRIVATE, -1);
    madvise(buffer, LONG_READ, MADV_NOHUGEPAGE);
    *(int *)buffer = INT32_MIN;
    pthread_t waiter = start_thread(await_word, buffer);
    await_sleeper();
    CHECK(finish_long_read(1) == 1);
    CHECK(syscall(SYS_futex, buffer, FUTEX_WAKE_PRIVATE, 1) == 1 && !join_thread(waiter));
    CHECK(mincore(buffer + LONG_READ / 2, PAGE, &is_resident) == 0 && !(is_resident & 1));
}

static void is_moved(void) {
    connect_ends();
    pthread_t thread = start_sleeper();
    CHECK(write(ends[1], "after", 5) == 5);
    CHECK(mmap((void *)0x7d000000, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
               0) != MAP_FAILED);
    CHECK(close(ends[1]) == 0 && join_thread(thread) == (void *)5 && *buffer == 'a');
}

static struct sock_filter no_receiving[] = {
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
    BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_recvfrom, 0, 1),
    BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
    BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
};

static void is_confined(void) {
    connect_ends();
    pthread_t thread = start_sleeper();
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
                  &(struct sock_fprog){4, no_receiving}) == 0);
    usleep(10000);
    CHECK(write(ends[1], "after", 5) == 5 && join_thread(thread) == (void *)5);
}

static void do_nothing(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
}

static void is_interrupted(void) {
    CHECK(pipe(ends) == 0);
    handle(SIGALRM, do_nothing, 0);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 3000}, {0, 3000}}, NULL) == 0);
    for (int i = 0; i < 30; i++)
        CHECK_FAILS(read(ends[0], &(char){0}, 1), EINTR);
}

/* Its length counts instructions. */
static void reads_filter(void) {
    struct sock_filter code[] = {BPF_STMT(BPF_LD | BPF_IMM, 7), BPF_STMT(BPF_RET, 9)}, got[2] = {0};
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    CHECK(setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &(struct sock_fprog){2, code},
                     sizeof(struct sock_fprog)) == 0);
    CHECK(getsockopt(fd, SOL_SOCKET, SO_GET_FILTER, got, &(socklen_t){2}) == 0 && got[1].k == 9);
}

int main(void) {
    void (*const cases[])(void) = {discards,    loses_buffer,        is_protected,
                                   has_hole,    leaves_buffer_alone, is_moved,
                                   is_confined, is_interrupted,      reads_filter};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        run_in_child(cases[i]);
}
