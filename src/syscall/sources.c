#include "syscall/sources.h"

#include <limits.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "syscall/kinds.h"

/* Every such call has its data in this argument, and any length or count in the next. */
enum { DATA_ARGUMENT = 1 };

struct visit {
    const struct syscall_memory *memory;
    void (*each)(void *context, tracee_address address, uint64_t length);
    void *context;
    size_t ranges;
};

/* Visits the first `left` bytes of `count` iovecs. */
static void visit_vector(struct visit *visit, tracee_address address, size_t count, uint64_t left) {
    struct iovec pieces[IOV_MAX];
    size_t size = MIN(count, (size_t)IOV_MAX) * sizeof *pieces;
    count = visit->memory->read(visit->memory->context, address, pieces, size) / sizeof *pieces;
    for (size_t i = 0; i < count && left > 0; i++) {
        uint64_t length = MIN(pieces[i].iov_len, left);
        if (length == 0)
            continue;
        visit->each(visit->context, (uintptr_t)pieces[i].iov_base, length);
        left -= length;
        visit->ranges++;
    }
}

static void visit_messages(struct visit *visit, tracee_address address, uint64_t count) {
    struct mmsghdr sent;
    for (; count > 0 && syscall_memory_get(visit->memory, address, &sent, sizeof sent);
         count--, address += sizeof sent)
        visit_vector(visit, (uintptr_t)sent.msg_hdr.msg_iov, sent.msg_hdr.msg_iovlen, sent.msg_len);
}

size_t syscall_sources(const struct syscall_call *call, const struct syscall_memory *memory,
                       void (*each)(void *context, tracee_address address, uint64_t length),
                       void *context) {
    const struct syscall_row *row = syscall_row(call->number);
    if (!row || call->result <= 0)
        return 0;
    uint64_t address = call->arguments[DATA_ARGUMENT], result = (uint64_t)call->result;
    enum syscall_kind kind = row->arguments[DATA_ARGUMENT];
    struct visit visit = {.memory = memory, .each = each, .context = context};
    struct msghdr message;
    if (kind == DATA_IN) {
        each(context, address, result);
        return 1;
    }
    if (kind == VECTOR_IN)
        visit_vector(&visit, address, (uint32_t)call->arguments[DATA_ARGUMENT + 1], result);
    else if (kind == MESSAGE_IN && syscall_memory_get(memory, address, &message, sizeof message))
        visit_vector(&visit, (uintptr_t)message.msg_iov, message.msg_iovlen, result);
    else if (call->number == SYS_sendmmsg)
        visit_messages(&visit, address, result);
    return visit.ranges;
}
