// Kernel AIO in one thread: each kind of request, bad ones, the ring, and what replay must follow.
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/uio.h>

#include "aio.h"

static struct ring *ring;
static int file;
static _Alignas(PAGE) unsigned pages[8][PAGE / sizeof(unsigned)];

static void transfer(void) {
    unsigned value, halves[2] = {0};
    CHECK(getrandom(&value, sizeof value, 0) == sizeof value);
    struct iovec twice[] = {{&value, 4}, {&value, 4}}, apart[] = {{halves + 1, 4}, {halves, 4}};
    CHECK(perform(ring, request(IOCB_CMD_PWRITEV, file, twice, 2, 0)) == 8);
    CHECK(perform(ring, request(IOCB_CMD_FSYNC, file, NULL, 0, 0)) == 0);
    CHECK(perform(ring, request(IOCB_CMD_PREADV, file, apart, 2, 0)) == 8);
    CHECK(halves[0] == value && halves[1] == value);
    CHECK(perform(ring, request(IOCB_CMD_PREAD, file, halves, 8, sizeof pages - 4)) == 4);
    CHECK(halves[0] == 0x61616161 && halves[1] == value);
    printf("%u\n", halves[1]);
}

static void make_mistakes(void) {
    char *page = map(2 * PAGE, READ_WRITE, MAP_PRIVATE, -1);
    CHECK(mprotect(page + PAGE, PAGE, PROT_READ) == 0);
    CHECK(perform(ring, request(IOCB_CMD_PREAD, file, page + PAGE, 8, 0)) == -EFAULT);
    CHECK(perform(ring, request(IOCB_CMD_PREAD, file, page, 2 * PAGE, PAGE)) == PAGE);
    struct iocb good = request(IOCB_CMD_PREAD, file, page, 1, 0), bad = good;
    bad.aio_fildes = -1;
    CHECK_FAILS(syscall(SYS_io_submit, ring, 1L, (void *[]){&bad}), EBADF);
    CHECK_FAILS(syscall(SYS_io_submit, ring, 1L, (void *[]){NULL}), EFAULT);
    CHECK_FAILS(syscall(SYS_io_submit, page, 1L, (void *[]){&good}), EINVAL);
    CHECK(syscall(SYS_io_submit, ring, 3L, (void *[]){&good, &bad, &good}) == 1);
    CHECK_FAILS(syscall(SYS_io_getevents, ring, 2L, 1L, page, NULL), EINVAL);
    CHECK_FAILS(syscall(SYS_io_getevents, ring, 1L, 1L, page + PAGE, NULL), EFAULT);
    CHECK(syscall(SYS_io_getevents, ring, 2L, 2L, page, &(struct timespec){0, 1000000}) == 1);
}

static void go_round_the_ring(void) {
    struct iocb block = request(IOCB_CMD_PREAD, file, pages, 1, 0), *list = &block;
    struct io_event *events = calloc(ring->slots, sizeof *events);
    long count = 0;
    while (syscall(SYS_io_submit, ring, 1L, &list) == 1)
        count++;
    CHECK(errno == EAGAIN && count >= 8 && count < ring->slots);
    CHECK(take_from_ring(ring).obj == (uintptr_t)&block);
    CHECK(syscall(SYS_io_getevents, ring, 0L, count, events, NULL) == count - 1);
    CHECK(events[count - 2].res == 1 && ring->head == ring->tail);
    free(events);
}

/* One block serves all the requests, since the kernel copies it. */
static void read_directly(void) {
    int direct = open_direct("data"), bell = eventfd(0, 0);
    CHECK(getrandom(pages, sizeof pages, 0) == sizeof pages);
    CHECK(perform(ring, request(IOCB_CMD_PWRITE, direct, pages, sizeof pages, 0)) == sizeof pages);
    unsigned expected[8];
    struct iocb block;
    for (int i = 0; i < 8; i++) {
        expected[i] = pages[i][7]++;
        block = request(IOCB_CMD_PREAD, direct, pages[i], PAGE, i * PAGE);
        block.aio_data = i;
        block.aio_flags = IOCB_FLAG_RESFD;
        block.aio_resfd = bell;
        submit(ring, &block);
    }
    for (eventfd_t left = 8, rung; left > 0;)
        for (CHECK(eventfd_read(bell, &rung) == 0); rung > 0; rung--, left--) {
            struct io_event event = take_from_ring(ring);
            CHECK(event.res == PAGE && pages[event.data][7] == expected[event.data]);
            printf("%u\n", pages[event.data][7]);
        }
}

static void write_under_mappings(void) {
    int fd = create_file("mapped", 'm', PAGE), appender = open("mapped", O_WRONLY | O_APPEND);
    const unsigned *private = map(PAGE, PROT_READ, MAP_PRIVATE, fd);
    CHECK(perform(ring, request(IOCB_CMD_PWRITE, fd, pages[1], 4, 4)) == 4);
    CHECK(private[1] == pages[1][0]);
    const unsigned *shared = map(2 * PAGE, PROT_READ, MAP_SHARED, fd);
    CHECK(perform(ring, request(IOCB_CMD_PWRITE, open_direct("mapped"), pages[2], PAGE, 0)) ==
          PAGE);
    CHECK(perform(ring, request(IOCB_CMD_PWRITE, appender, pages[3], 4, 0)) == 4);
    CHECK(shared[1] == pages[2][1] && shared[PAGE / 4] == pages[3][0]);
    char text[40];
    int length = sprintf(text, "%u %u\n", shared[1], shared[PAGE / 4]);
    fflush(stdout);
    struct iocb output = request(IOCB_CMD_PWRITE, STDOUT_FILENO, text, length, 0);
    output.aio_rw_flags = RWF_APPEND;
    CHECK(perform(ring, output) == length);
    lseek(STDOUT_FILENO, 0, SEEK_END);
}

static volatile int signals;

static void count_signal(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
    signals++;
}

static void poll_and_cancel(void) {
    int bell = eventfd(0, 0);
    struct iocb block = request(IOCB_CMD_POLL, bell, (void *)POLLIN, 0, 0);
    struct io_event event;
    submit(ring, &block);
    CHECK(syscall(SYS_io_getevents, ring, 1L, 1L, &event, &(struct timespec){0}) == 0);
    CHECK_FAILS(syscall(SYS_io_cancel, ring, &block, &event), EINPROGRESS);
    CHECK(await_event(ring).obj == (uintptr_t)&block);
    CHECK_FAILS(syscall(SYS_io_cancel, ring, &block, &event), EINVAL);

    submit(ring, &block);
    handle(SIGUSR1, count_signal, 0);
    mask_signal(SIG_BLOCK, SIGUSR1);
    raise(SIGUSR1);
    uint64_t none = 0, mask[] = {(uintptr_t)&none, sizeof none};
    CHECK_FAILS(syscall(SYS_io_pgetevents, ring, 1L, 1L, &event, NULL, mask), EINTR);
    CHECK(eventfd_write(bell, 1) == 0);
    CHECK(syscall(SYS_io_pgetevents, ring, 1L, 1L, &event, NULL, mask) == 1 && event.res == POLLIN);
    submit(ring, &block);
    raise(SIGUSR1);
    CHECK(syscall(SYS_io_pgetevents, ring, 1L, 1L, &event, NULL, mask) == 1 && signals == 2);
}

static void leave_requests_in_flight(void) {
    struct iocb waiting = request(IOCB_CMD_POLL, eventfd(0, 0), (void *)POLLIN, 0, 0);
    struct iocb reading = request(IOCB_CMD_PREAD, open_direct("data"), pages, sizeof pages, 0);
    ring = make_context(8);
    memset(pages, 0, sizeof pages);
    CHECK(syscall(SYS_io_submit, ring, 2L, (void *[]){&waiting, &reading}) == 2);
}

static void be_child(void) {
    CHECK_FAILS(syscall(SYS_io_destroy, ring), EINVAL);
    leave_requests_in_flight();
}

int main(void) {
    ring = make_context(8);
    file = create_file("data", 'a', sizeof pages);
    transfer();
    make_mistakes();
    go_round_the_ring();
    read_directly();
    write_under_mappings();
    poll_and_cancel();
    unsigned last = pages[7][7];
    leave_requests_in_flight();
    run_in_child(be_child);
    CHECK(syscall(SYS_io_destroy, ring) == 0 && pages[7][7] == last);
    CHECK_FAILS(syscall(SYS_io_destroy, ring), EINVAL);
    CHECK_FAILS(msync(ring, PAGE, MS_ASYNC), ENOMEM);
}
