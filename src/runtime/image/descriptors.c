/* What is behind a descriptor, and whether a transfer through it could sleep. */
#include <fcntl.h>
#include <linux/limits.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "runtime/image/image.h"
#include "syscall/kinds.h"

#define DESCRIPTORS ((uint32_t *)RUNTIME_DESCRIPTORS)

enum { MEMORY_DEVICES = 1, NULL_DEVICE = 3, PROCFS_BLOCK_SIZE = 1024 };

bool is_nonblocking(uint32_t fd) {
    return own_call(SYS_fcntl, (uint64_t[6]){fd, F_GETFL}) & O_NONBLOCK;
}

static unsigned examine(uint32_t fd) {
    struct stat file = {0};
    if (own_call(SYS_fstat, (uint64_t[6]){fd, (uintptr_t)&file}) != 0)
        return CLASS_UNKNOWN;
    unsigned class = S_ISREG(file.st_mode) || S_ISDIR(file.st_mode) ? CLASS_FILE : CLASS_POLLED;
    if (S_ISCHR(file.st_mode) && file.st_rdev >> 8 == MEMORY_DEVICES)
        class = CLASS_DEVICE | ((file.st_rdev & 0xff) == NULL_DEVICE ? CLASS_NULL : 0);
    /* These may be the terminal, or a process's memory. */
    else if (S_ISCHR(file.st_mode) || file.st_blksize == PROCFS_BLOCK_SIZE)
        class |= CLASS_NO_WRITES;
    if (class == CLASS_POLLED && is_nonblocking(fd))
        class |= CLASS_WAS_NONBLOCKING;
    return class | file_key(file.st_dev, file.st_ino) << CLASS_BITS;
}

unsigned classify(uint32_t fd) {
    if (fd < RUNTIME_DESCRIPTOR_COUNT)
        return DESCRIPTORS[fd] & CLASS_MASK ? DESCRIPTORS[fd] : (DESCRIPTORS[fd] |= examine(fd));
    if (DATA->high_fd != fd)
        DATA->high_entry = DESCRIPTORS[RUNTIME_DESCRIPTOR_COUNT] | examine(fd);
    DATA->high_fd = fd;
    return DATA->high_entry;
}

bool is_ready(uint32_t fd, short events) {
    struct pollfd wanted = {.fd = (int)fd, .events = events};
    own_call(SYS_poll, (uint64_t[6]){(uintptr_t)&wanted, 1});
    return wanted.revents & (events | POLLHUP);
}

/* Only `write` logs what it sends to a stream. */
bool can_write(unsigned entry) {
    uint64_t guards = marks_of(entry >> CLASS_BITS) % MARK_WATCHED;
    if (entry & CLASS_NO_WRITES)
        return false;
    if (entry & CLASS_STREAM)
        return DATA->registers.general[RAX] == SYS_write && guards % MARK_STREAM == 0;
    return guards == 0;
}

static bool is_edited(unsigned entry) {
    unsigned slot = (entry >> CLASS_BITS) % EDITED_BITS;
    return (entry & CLASS_NO_WRITES) && (SHARED->edited[slot / 8] >> slot % 8 & 1);
}

void forget_class(uint32_t fd) {
    if (fd < RUNTIME_DESCRIPTOR_COUNT)
        DESCRIPTORS[fd] = CLASS_UNKNOWN;
}

/* False if only the supervisor can say what the table should have. */
bool copy_class(uint32_t from, uint32_t to) {
    uint32_t entry = DESCRIPTORS[from < RUNTIME_DESCRIPTOR_COUNT ? from : RUNTIME_DESCRIPTOR_COUNT];
    if (to >= RUNTIME_DESCRIPTOR_COUNT)
        return !(entry & (CLASS_STREAM | CLASS_NO_WRITES));
    DESCRIPTORS[to] = entry;
    return true;
}

/* How many bytes the call offers or asks for. UINT64_MAX if that is not plain to see. */
static uint64_t length_of(const struct call_rule *rule, const uint64_t *arguments) {
    const struct msghdr *message = (const void *)arguments[1];
    const struct iovec *buffers = (const void *)arguments[1];
    uint64_t count = arguments[2], length = 0;
    if (rule->kinds[1] == DATA_IN || rule->kinds[1] == DATA_OUT)
        return count;
    if (rule->kinds[1] == MESSAGE_IN && is_readable(arguments[1], sizeof *message)) {
        buffers = message->msg_iov;
        count = message->msg_iovlen;
    } else if (rule->kinds[1] != VECTOR_IN && rule->kinds[1] != VECTOR_OUT) {
        return UINT64_MAX;
    }
    if (count > PAGE_BYTES / sizeof *buffers ||
        !is_readable((uintptr_t)buffers, count * sizeof *buffers))
        return UINT64_MAX;
    for (size_t i = 0; i < count; i++)
        length += buffers[i].iov_len < UINT32_MAX ? buffers[i].iov_len : UINT32_MAX;
    return length;
}

/* Only a write of at most PIPE_BUF bytes is sure to be whole once it can begin. */
static enum readiness judge_polled(const struct call_rule *rule, const uint64_t *arguments,
                                   unsigned entry) {
    uint32_t fd = arguments[0], flags = rule->flags ? arguments[rule->flags] : 0;
    bool writes = rule->policy == POLICY_WRITE;
    if ((flags & MSG_DONTWAIT) || ((entry & CLASS_WAS_NONBLOCKING) && is_nonblocking(fd)))
        return CALL_IS_READY;
    bool is_whole = writes ? length_of(rule, arguments) <= PIPE_BUF
                           : !rule->is_batch && !(flags & MSG_WAITALL) && !SHARED->has_low_marks;
    bool is_met = is_whole && is_ready(fd, writes ? POLLOUT : POLLIN);
    bool never_waits = !is_met && !(entry & CLASS_WAS_NONBLOCKING) && is_nonblocking(fd);
    if (fd < RUNTIME_DESCRIPTOR_COUNT)
        DESCRIPTORS[fd] =
            (entry & ~CLASS_WAS_NONBLOCKING) | (never_waits ? CLASS_WAS_NONBLOCKING : 0);
    if (is_met || never_waits)
        return CALL_IS_READY;
    /* A write to a stream must not be overtaken, and a socket may give up half way. */
    return is_whole && !writes ? CALL_WOULD_SLEEP : CALL_MUST_STOP;
}

/* The supervisor's interrupt must find the call done or not begun, never cut it short. */
enum readiness judge_transfer(const struct call_rule *rule, const uint64_t *arguments) {
    unsigned entry = classify(arguments[0]);
    if (rule->policy == POLICY_WRITE && !can_write(entry))
        return CALL_MUST_STOP;
    switch (entry & CLASS_MASK) {
    case CLASS_FILE:
        return !is_edited(entry);
    case CLASS_DEVICE:
        return (entry & CLASS_NULL) || length_of(rule, arguments) <= PAGE_BYTES;
    case CLASS_POLLED:
        /* A terminal can poll as ready, and then wait for more. */
        return entry & CLASS_NO_WRITES ? CALL_MUST_STOP : judge_polled(rule, arguments, entry);
    default:
        return CALL_MUST_STOP;
    }
}
