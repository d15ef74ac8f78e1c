#include "syscall/sources.h"

#include <limits.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "syscall/kinds.h"

/* Every such call has its data in this argument, and any length or count in the next. */
enum { DATA_ARGUMENT = 1 };

size_t syscall_sources(const struct syscall_call *call, const struct syscall_memory *memory,
                       void (*each)(void *context, uint64_t address, uint64_t length),
                       void *context) {
    const struct syscall_row *row = syscall_row(call->number);
    if (!row || call->result <= 0)
        return 0;
    uint64_t address = call->arguments[DATA_ARGUMENT], left = (uint64_t)call->result;
    size_t count = (uint32_t)call->arguments[DATA_ARGUMENT + 1];
    enum syscall_kind kind = row->arguments[DATA_ARGUMENT];
    struct msghdr message;
    if (kind == DATA_IN) {
        each(context, address, left);
        return 1;
    }
    if (kind == MESSAGE_IN && syscall_memory_get(memory, address, &message, sizeof message)) {
        address = (uintptr_t)message.msg_iov;
        count = message.msg_iovlen;
    } else if (kind != VECTOR_IN) {
        return 0;
    }

    struct iovec pieces[IOV_MAX];
    size_t size = MIN(count, (size_t)IOV_MAX) * sizeof *pieces, ranges = 0;
    count = memory->read(memory->context, address, pieces, size) / sizeof *pieces;
    for (size_t i = 0; i < count && left > 0; i++) {
        uint64_t length = MIN(pieces[i].iov_len, left);
        if (length == 0)
            continue;
        each(context, (uintptr_t)pieces[i].iov_base, length);
        left -= length;
        ranges++;
    }
    return ranges;
}
