#include "tracee/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/uio.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/alloc.h"
#include "base/error.h"
#include "tracee/procfs.h"
#include "tracee/space.h"

/* The file stays open for the address space, unless descriptors are getting scarce. */
static ssize_t transfer_by_file(struct task *task, tracee_address address,
                                const struct iovec *local, bool write) {
    int *kept = &task->space->memory_fd;
    AUTO_CLOSE int passing = -1;
    if (*kept < 0) {
        int fd = procfs_open(task->tid, O_RDWR, "mem");
        *(fd < sysconf(_SC_OPEN_MAX) / 4 ? kept : &passing) = fd;
    }
    return (write ? pwritev : preadv)(passing < 0 ? *kept : passing, local, 1, (off_t)address);
}

/* process_vm_readv copies once but obeys protections, and does not grow the stack. The mem file
 * takes what it leaves. */
static size_t transfer(struct task *task, tracee_address address, void *bytes, size_t size,
                       bool write) {
    size_t done = 0;
    while (done < size) {
        struct iovec local = {(char *)bytes + done, size - done};
        struct iovec remote = {(void *)(address + done), size - done};
        ssize_t moved =
            (write ? process_vm_writev : process_vm_readv)(task->tid, &local, 1, &remote, 1, 0);
        if (moved < 0 && errno != ESRCH)
            moved = transfer_by_file(task, address + done, &local, write);
        if (moved <= 0)
            break;
        done += moved;
    }
    return done;
}

size_t memory_read(struct task *task, tracee_address address, void *bytes, size_t size) {
    return transfer(task, address, bytes, size, false);
}

uint64_t memory_hash(struct task *task, tracee_address address, uint64_t size, uint64_t *hash) {
    enum { PIECE_BYTES = 256 << 10 };
    AUTO_FREE void *bytes = alloc_checked(malloc(MIN(size, PIECE_BYTES) + 1));
    XXH3_state_t *state = alloc_checked(XXH3_createState());
    XXH3_64bits_reset(state);
    uint64_t done = 0;
    for (size_t got = 1; done < size && got > 0; done += got) {
        got = memory_read(task, address + done, bytes, MIN(size - done, PIECE_BYTES));
        XXH3_64bits_update(state, bytes, got);
    }
    *hash = XXH3_64bits_digest(state);
    XXH3_freeState(state);
    return done;
}

size_t memory_read_callback(void *task, tracee_address address, void *bytes, size_t size) {
    return memory_read(task, address, bytes, size);
}

static int transfer_all(struct task *task, tracee_address address, void *bytes, size_t size,
                        bool write) {
    size_t done = transfer(task, address, bytes, size, write);
    if (done == size)
        return 0;
    return error_set(errno == ESRCH ? ESRCH : EFAULT, "cannot %s memory at %#lx in thread %d",
                     write ? "write" : "read", address + done, task->tid);
}

int memory_read_all(struct task *task, tracee_address address, void *bytes, size_t size) {
    return transfer_all(task, address, bytes, size, false);
}

int memory_write(struct task *task, tracee_address address, const void *bytes, size_t size) {
    return transfer_all(task, address, (void *)bytes, size, true);
}
