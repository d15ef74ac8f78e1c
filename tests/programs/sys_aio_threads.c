// Kernel AIO that completes while the program runs, or that another thread waits for.
// counters: soft pmu
#include <poll.h>
#include <sys/time.h>
#include <sys/timerfd.h>

#include "aio.h"

enum { REAPERS = 3, EACH = 20 };

static struct ring *ring;
static int direct;
static _Alignas(PAGE) volatile unsigned pages[REAPERS * EACH][PAGE / sizeof(unsigned)];

static struct iocb poll_timer(void) {
    int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    CHECK(timerfd_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 20000000}, NULL) == 0);
    return request(IOCB_CMD_POLL, timer, (void *)POLLIN, 0, 0);
}

/* The counts of passes show any difference in when the bytes arrive. */
static void spin(void) {
    struct iocb block = request(IOCB_CMD_PREAD, direct, (void *)pages, PAGE, 0);
    unsigned long passes = 0;
    for (submit(ring, &block); !pages[0][0];)
        passes++;
    CHECK(await_event(ring).res == PAGE);
    block = poll_timer();
    for (submit(ring, &block); ring->head == ring->tail;)
        passes++;
    CHECK(take_from_ring(ring).res == POLLIN);
    printf("%lu passes\n", passes);
}

static void *reap(void *unused) {
    for (int i = 0; i < EACH; i++) {
        struct io_event event = await_event(ring);
        CHECK(event.res == PAGE && pages[event.data][9] == 0x61616161);
    }
    return unused;
}

static void share_the_work(void) {
    pthread_t reapers[REAPERS];
    int cached = open("data", O_RDONLY);
    for (int i = 0; i < REAPERS; i++)
        reapers[i] = start_thread(reap, NULL);
    for (int i = 0; i < REAPERS * EACH; i++) {
        struct iocb block =
            request(IOCB_CMD_PREAD, i % 2 ? direct : cached, (void *)pages[i], PAGE, 0);
        block.aio_data = i;
        submit(ring, &block);
        sched_yield();
    }
    for (int i = 0; i < REAPERS; i++)
        join_thread(reapers[i]);
}

static int ends[2];
static volatile unsigned piped;

static void *feed_pipe(void *unused) {
    unsigned value = gettid();
    unsigned long passes = 0;
    await_state(getpid(), 'S');
    for (CHECK(write(ends[1], &value, sizeof value) == sizeof value); piped != value;)
        passes++;
    printf("%lu passes\n", passes);
    return unused;
}

static void sleep_in_submit(void) {
    CHECK(pipe(ends) == 0);
    pthread_t feeder = start_thread(feed_pipe, NULL);
    CHECK(perform(ring, request(IOCB_CMD_PREAD, ends[0], (void *)&piped, sizeof piped, 0)) == 4);
    join_thread(feeder);
}

static void *feed_pipe_late(void *unused) {
    await_state(getpid(), 'S');
    CHECK(usleep(10000) == 0);
    CHECK(write(ends[1], "x", 1) == 1);
    return unused;
}

static void wait_through_ignored_signals(void) {
    struct iocb soon = request(IOCB_CMD_PREAD, direct, (void *)pages, PAGE, 0), late = poll_timer();
    struct io_event events[2];
    CHECK(syscall(SYS_io_submit, ring, 2L, (void *[]){&soon, &late}) == 2);
    signal(SIGALRM, SIG_IGN);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 3000}, {0, 3000}}, NULL);
    CHECK(syscall(SYS_io_getevents, ring, 2L, 2L, events, NULL) == 2);
    CHECK(syscall(SYS_io_getevents, ring, 1L, 2L, events, &(struct timespec){0, 30000000}) == 0);
    pthread_t feeder = start_thread(feed_pipe_late, NULL);
    CHECK(perform(ring, request(IOCB_CMD_PREAD, ends[0], (void *)&piped, 1, 0)) == 1);
    join_thread(feeder);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

static void *wait_in_vain(void *unused) {
    CHECK_FAILS(syscall(SYS_io_getevents, ring, 1L, 1L, &(struct io_event){0}, NULL), EINVAL);
    return unused;
}

static volatile char *shared;

static void read_and_leave(void) {
    struct iocb block = request(IOCB_CMD_PREAD, direct, (void *)shared, PAGE, 0);
    submit(make_context(1), &block);
    _exit(0);
}

static void outlive_submitter(void) {
    shared = map(PAGE, READ_WRITE, MAP_SHARED, -1);
    CHECK(fsync(direct) == 0);
    run_in_child(read_and_leave);
    CHECK(shared[PAGE - 1] == 'a');
}

int main(void) {
    ring = make_context(REAPERS * EACH);
    close(create_file("data", 'a', PAGE));
    direct = open_direct("data");
    outlive_submitter();
    spin();
    share_the_work();
    sleep_in_submit();
    wait_through_ignored_signals();
    pthread_t waiter = start_thread(wait_in_vain, NULL);
    sched_yield();
    CHECK(syscall(SYS_io_destroy, ring) == 0);
    join_thread(waiter);
}
