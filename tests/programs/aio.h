/* aio.h: kernel AIO without a library, for the tests of it. */
#pragma once

#include <linux/aio_abi.h>

#include "support.h"

/* What a context's id points to. */
struct ring {
    unsigned id, slots;
    _Atomic unsigned head, tail;
    unsigned magic, compatible_features, incompatible_features, header_size;
    struct io_event events[];
};

static inline struct ring *make_context(unsigned size) {
    struct ring *ring = NULL;
    if (syscall(SYS_io_setup, size, &ring) != 0 && errno == ENOSYS)
        skip("this kernel has no AIO");
    CHECK(ring && ring->magic == 0xa10a10a1 && ring->slots > size);
    return ring;
}

static inline struct iocb request(int code, int fd, const void *buffer, size_t size, off_t offset) {
    return (struct iocb){.aio_lio_opcode = code,
                         .aio_fildes = fd,
                         .aio_buf = (uintptr_t)buffer,
                         .aio_nbytes = size,
                         .aio_offset = offset};
}

static inline void submit(struct ring *ring, struct iocb *block) {
    CHECK(syscall(SYS_io_submit, ring, 1L, &block) == 1);
}

static inline struct io_event await_event(struct ring *ring) {
    struct io_event event;
    CHECK(syscall(SYS_io_getevents, ring, 1L, 1L, &event, NULL) == 1);
    return event;
}

/* Returns the request's result. */
static inline long perform(struct ring *ring, struct iocb block) {
    block.aio_data = 42;
    submit(ring, &block);
    struct io_event event = await_event(ring);
    CHECK(event.obj == (uintptr_t)&block && event.data == 42);
    return event.res;
}

/* As QEMU does, with no call. */
static inline struct io_event take_from_ring(struct ring *ring) {
    CHECK(ring->head != ring->tail);
    struct io_event event = ring->events[ring->head];
    ring->head = (ring->head + 1) % ring->slots;
    return event;
}

/* The file system may lack O_DIRECT. */
static inline int open_direct(const char *path) {
    int fd = open(path, O_RDWR | O_DIRECT);
    return fd >= 0 ? fd : open(path, O_RDWR);
}
