// Reads a pipe through io_uring, or through plain read if the ring is cleanly refused.
#include <errno.h>
#include <linux/io_uring.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"

static void *map_ring(int ring, size_t size, off_t part) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, ring, part);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static long read_through_ring(int ring, const struct io_uring_params *p, int fd, void *value) {
    char *submissions = map_ring(ring, p->sq_off.array + 4 * p->sq_entries, IORING_OFF_SQ_RING);
    char *completions = map_ring(ring, p->cq_off.cqes + 16 * p->cq_entries, IORING_OFF_CQ_RING);
    struct io_uring_sqe *request = map_ring(ring, 64 * p->sq_entries, IORING_OFF_SQES);

    *request = (struct io_uring_sqe){.opcode = IORING_OP_READ,
                                     .fd = fd,
                                     .off = -1,
                                     .addr = (unsigned long)value,
                                     .len = 8,
                                     .user_data = 42};
    *(unsigned *)(submissions + p->sq_off.array) = 0;
    __atomic_store_n((unsigned *)(submissions + p->sq_off.tail), 1, __ATOMIC_RELEASE);
    CHECK(syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0L) == 1);

    CHECK(__atomic_load_n((unsigned *)(completions + p->cq_off.tail), __ATOMIC_ACQUIRE) == 1);
    struct io_uring_cqe *result = (struct io_uring_cqe *)(completions + p->cq_off.cqes);
    CHECK(result->user_data == 42);
    return result->res;
}

int main(void) {
    long sent, received = 0;
    int ends[2];
    CHECK(getentropy(&sent, 8) == 0 && pipe(ends) == 0 && write(ends[1], &sent, 8) == 8);

    struct io_uring_params parameters = {0};
    int ring = syscall(SYS_io_uring_setup, 4, &parameters);
    if (ring >= 0) {
        CHECK(read_through_ring(ring, &parameters, ends[0], &received) == 8);
        printf("ring features %#x\n", parameters.features);
    } else {
        // EPERM is what containers and hardened kernels answer.
        CHECK(errno == ENOSYS || errno == EINVAL || errno == EPERM);
        printf("ring refused with errno %d\n", errno);
        CHECK(read(ends[0], &received, 8) == 8);
    }
    CHECK(received == sent);
    printf("received %lx\n", received);
    return 0;
}
