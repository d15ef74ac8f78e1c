/* requests.h: one request of kernel AIO.
 * The kernel gets a copy in scratch memory, whose address tells it from all others in flight. A
 * read fills scratch memory too, so the program's buffers change only when the completion is
 * logged. */
#pragma once

#include <linux/aio_abi.h>
#include <sys/uio.h>

#include "record/state/recorder.h"

struct aio_request {
    tracee_address address; /* Of the program's. */
    struct iocb block;      /* What that held. */
    struct descriptor file;
    VEC(struct range) pieces; /* The program's buffers. */
    struct range scratch;     /* Starts with the copy. */
    bool changes_views;       /* It writes to a mapped file or to the recording's output. */
    bool fills_shared;        /* It reads into memory that other processes may have. */
    uint64_t append_offset;   /* The least at which it may append to that file, or UINT64_MAX. */
};

/* Makes the copy of the program's request at `address`. Returns -EFAULT or -EAGAIN as the kernel
 * would, and then leaves nothing to release. */
int aio_copy_request(struct thread *thread, tracee_address address, struct aio_request *request);

bool aio_request_writes(const struct aio_request *request);

/* Whether submitting it can sleep until another task acts. */
bool aio_request_may_block(const struct thread *thread, const struct aio_request *request);

/* Adds what it has done to the draft of any thread in its address space. */
int aio_complete_request(struct thread *thread, const struct aio_request *request, int64_t result);

void aio_release_request(struct thread *thread, struct aio_request *request);
