#include "record/calls/remainder.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/error.h"
#include "record/calls/patience.h"
#include "record/signals/ignored.h"
#include "record/state/scratch.h"
#include "tracee/layout.h"
#include "tracee/memory.h"

enum { MOST_BYTES = INT_MAX & -PAGE_BYTES }; /* That one call moves. */

/* The numbers are indices of arguments. A buffer or a vector comes just ahead of its length. */
static const struct transfer {
    uint64_t number;
    enum { ONE_BUFFER, VECTOR, MESSAGE, BATCH, BETWEEN_FILES } shape;
    bool receives;
    uint8_t fd, length;
    uint8_t flags, offset; /* 0 if it has none. */
} transfers[] = {
    {SYS_write, ONE_BUFFER, .length = 2},
    {SYS_writev, VECTOR, .length = 2},
    {SYS_pwritev2, VECTOR, .length = 2, .offset = 3},
    {SYS_sendto, ONE_BUFFER, .length = 2, .flags = 3},
    {SYS_sendmsg, MESSAGE, .flags = 2},
    {SYS_sendmmsg, BATCH, .length = 2, .flags = 3},
    {SYS_sendfile, BETWEEN_FILES, .length = 3},
    {SYS_splice, BETWEEN_FILES, .fd = 2, .length = 4},
    {SYS_read, ONE_BUFFER, .receives = true, .length = 2},
    {SYS_pread64, ONE_BUFFER, .receives = true, .length = 2, .offset = 3},
    {SYS_readv, VECTOR, .receives = true, .length = 2},
    {SYS_preadv, VECTOR, .receives = true, .length = 2, .offset = 3},
    {SYS_preadv2, VECTOR, .receives = true, .length = 2, .offset = 3},
    {SYS_recvfrom, ONE_BUFFER, .receives = true, .length = 2, .flags = 3},
    {SYS_recvmsg, MESSAGE, .receives = true, .flags = 2},
    {SYS_recvmmsg, BATCH, .receives = true, .length = 2, .flags = 3},
    {SYS_getrandom, ONE_BUFFER, .length = 1}, /* Like a write, it is natively whole. */
};

/* Any call's data, in the form of a message. It goes to scratch memory as it is. */
struct message {
    struct msghdr header;
    struct iovec buffers[IOV_MAX];
};

static const struct transfer *transfer_of(const struct syscall_call *call) {
    for (size_t i = 0; i < ARRAY_LENGTH(transfers); i++)
        if (transfers[i].number == call->number)
            return &transfers[i];
    return NULL;
}

bool remainder_can_follow(const struct syscall_call *call) {
    const struct transfer *transfer = transfer_of(call);
    return transfer && transfer->shape <= MESSAGE;
}

static uint32_t flags_of(const struct syscall_call *call, const struct transfer *transfer) {
    return transfer->flags ? call->arguments[transfer->flags] : 0;
}

/* A peek starts from the beginning each time. */
static bool peeks(const struct syscall_call *call, const struct transfer *transfer) {
    return transfer->receives && (flags_of(call, transfer) & MSG_PEEK);
}

int64_t remainder_total(const struct call *call, int64_t result) {
    if (!call->transferred)
        return result;
    if (result <= 0 || call->issued.number != call->whole.number) /* A batch counts messages. */
        return call->transferred;
    return peeks(&call->whole, transfer_of(&call->whole)) ? result : call->transferred + result;
}

/* Rules out most calls at no cost. */
static bool can_fall_short(struct thread *thread, const struct transfer *transfer) {
    const struct call *call = &thread->call;
    if (call->made.number == SYS_getrandom)
        return true;
    if (!call->plan.blocks || (!transfer->receives && !call->may_block))
        return false;
    if (transfer->shape == BATCH || (!transfer->receives && transfer->shape != BETWEEN_FILES))
        return true;
    mode_t type = call_descriptor(thread, call->made.arguments[transfer->fd]).type;
    if (transfer->shape == BETWEEN_FILES) /* A pipe gets only what fits. */
        return !S_ISFIFO(type);
    return S_ISCHR(type) || (S_ISSOCK(type) && (thread->recorder->has_low_marks ||
                                                (flags_of(&call->made, transfer) & MSG_WAITALL)));
}

/* Of the only message, or of the last that a batch has begun. */
static tracee_address header_address(const struct call *call, const struct transfer *transfer) {
    uint64_t index = transfer->shape == BATCH ? call->made.result - 1 : 0;
    return call->whole.arguments[1] + index * sizeof(struct mmsghdr);
}

/* Returns how many bytes the buffers have, and in `done` how many of those have been moved. */
static uint64_t read_message(const struct thread *thread, const struct transfer *transfer,
                             struct message *message, uint64_t *done) {
    const struct call *call = &thread->call;
    const uint64_t *length = &call->whole.arguments[transfer->length];
    struct mmsghdr entry = {.msg_len = call->made.result};
    if (transfer->shape == MESSAGE || transfer->shape == BATCH)
        memory_read(thread->task, header_address(call, transfer), &entry,
                    transfer->shape == BATCH ? sizeof entry : sizeof entry.msg_hdr);
    else
        entry.msg_hdr = (struct msghdr){.msg_iov = (void *)length[-1], .msg_iovlen = *length};
    *done = entry.msg_len;
    message->header = entry.msg_hdr;
    size_t count = 1;
    if (transfer->shape == ONE_BUFFER || transfer->shape == BETWEEN_FILES)
        message->buffers[0] = (struct iovec){(void *)length[-1], *length};
    else
        count = memory_read(thread->task, (uintptr_t)entry.msg_hdr.msg_iov, message->buffers,
                            MIN(entry.msg_hdr.msg_iovlen, IOV_MAX) * sizeof(struct iovec)) /
                sizeof(struct iovec);
    message->header.msg_iovlen = count;
    uint64_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += MIN(message->buffers[i].iov_len, MOST_BYTES);
    return MIN(size, MOST_BYTES);
}

/* Leaves only the bytes from `start` to `end`. */
static void trim(struct message *message, uint64_t start, uint64_t end) {
    for (size_t i = 0; i < message->header.msg_iovlen; i++) {
        struct iovec *buffer = &message->buffers[i];
        uint64_t skipped = MIN(start, buffer->iov_len), kept = MIN(end, buffer->iov_len);
        *buffer = (struct iovec){(char *)buffer->iov_base + skipped, kept - skipped};
        start -= skipped;
        end -= kept;
    }
}

/* The kernel ends a read at the bytes that came with descriptors. */
static bool has_met_descriptors(struct task *task, struct msghdr header) {
    _Alignas(struct cmsghdr) char control[1024];
    header.msg_controllen = memory_read(task, (uintptr_t)header.msg_control, control,
                                        MIN(header.msg_controllen, sizeof control));
    header.msg_control = control;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&header); part; part = CMSG_NXTHDR(&header, part))
        if (part->cmsg_level == SOL_SOCKET && part->cmsg_type == SCM_RIGHTS)
            return true;
    return header.msg_flags & MSG_CTRUNC;
}

/* The header no longer says, since the kernel has put there how much it used. */
static size_t control_room(const struct call *call, const struct transfer *transfer) {
    uint64_t header = header_address(call, transfer) - call->whole.arguments[1];
    vec_each (buffer, &call->plan.buffers)
        if (buffer->parent == 0 && buffer->pointer == header + offsetof(struct msghdr, msg_control))
            return buffer->capacity;
    return 0;
}

/* Brings the program's header up to date with what a piece has done to ours. */
static int merge_header(struct thread *thread, const struct transfer *transfer, int64_t result) {
    const struct call *call = &thread->call;
    tracee_address address = header_address(call, transfer);
    struct mmsghdr entry = {0};
    struct msghdr piece;
    size_t size = transfer->shape == BATCH ? sizeof entry : sizeof entry.msg_hdr;
    if (memory_read(thread->task, address, &entry, size) != size)
        return 0; /* Another thread has unmapped it. */
    TRY(memory_read_all(thread->task, call->scratch.start, &piece, sizeof piece));
    entry.msg_len = result + (peeks(&call->whole, transfer) ? 0 : entry.msg_len);
    if (transfer->receives) {
        entry.msg_hdr.msg_flags |= piece.msg_flags;
        entry.msg_hdr.msg_controllen = piece.msg_controllen ?: entry.msg_hdr.msg_controllen;
    }
    return memory_write(thread->task, address, &entry, size);
}

/* Issues a call for the bytes of the message from `start` to `end`. */
static int ask_for_bytes(struct thread *thread, const struct transfer *transfer,
                         struct message *message, uint64_t start, uint64_t end) {
    struct call *call = &thread->call;
    uint64_t *arguments = call->issued.arguments, *length = &arguments[transfer->length];
    call->issued = call->whole;
    call->piece_size = end - start;
    trim(message, start, end);
    uint32_t flags = flags_of(&call->whole, transfer) & ~(MSG_FASTOPEN | MSG_WAITFORONE);
    if (transfer->flags)
        arguments[transfer->flags] = flags;
    if (transfer->offset && arguments[transfer->offset] != UINT64_MAX)
        arguments[transfer->offset] += start;
    if (call->whole.number == SYS_splice) /* It waits for its pipe only at the start. */
        arguments[5] |= SPLICE_F_NONBLOCK;
    if (transfer->shape == ONE_BUFFER)
        length[-1] += start;
    if (transfer->shape == ONE_BUFFER && transfer->flags) /* The peer's address is dealt with. */
        arguments[4] = arguments[5] = 0;
    if (transfer->shape == ONE_BUFFER || transfer->shape == BETWEEN_FILES) {
        *length = call->piece_size;
        return 1;
    }
    tracee_address copy = call->scratch.start ?: scratch_claim(thread, sizeof *message);
    if (!copy)
        return 0;
    struct msghdr *header = &message->header;
    header->msg_name = NULL;
    header->msg_iov = (void *)(copy + offsetof(struct message, buffers));
    header->msg_controllen = transfer->receives ? control_room(call, transfer) : 0;
    TRY(memory_write(thread->task, copy, message,
                     sizeof *header + header->msg_iovlen * sizeof(struct iovec)));
    arguments[1] = transfer->shape == VECTOR ? (uintptr_t)header->msg_iov : copy;
    if (transfer->shape == BATCH) {
        call->issued.number = transfer->receives ? SYS_recvmsg : SYS_sendmsg;
        arguments[2] = flags;
    }
    return 1;
}

static uint64_t messages_left(const struct thread *thread, const struct transfer *transfer) {
    const struct call *call = &thread->call;
    const uint64_t *arguments = call->whole.arguments;
    struct timespec left;
    if (transfer->shape != BATCH || (flags_of(&call->whole, transfer) & MSG_WAITFORONE))
        return 0;
    if (transfer->receives && arguments[4] &&
        (memory_read(thread->task, arguments[4], &left, sizeof left) != sizeof left ||
         (!left.tv_sec && !left.tv_nsec)))
        return 0;
    return MIN((uint32_t)arguments[2], IOV_MAX) - call->made.result;
}

static int ask_for_messages(struct call *call, uint64_t count) {
    call->issued = call->whole;
    call->issued.arguments[1] += call->made.result * sizeof(struct mmsghdr);
    call->issued.arguments[2] = call->piece_size = count;
    return 1;
}

static int plan_piece(struct thread *thread, const struct transfer *transfer, bool last_was_whole) {
    struct call *call = &thread->call;
    struct message message;
    uint64_t done, end = read_message(thread, transfer, &message, &done);
    uint64_t messages = messages_left(thread, transfer);
    if ((done >= end && !messages) || (!last_was_whole && !ignored_may_have_woken(thread)))
        return 0;
    if (transfer->receives && done < end) {
        uint64_t goal = patience_goal(thread, flags_of(&call->whole, transfer), done);
        end = has_met_descriptors(thread->task, message.header) ? done : MIN(end, goal);
    }
    if (done >= end && !messages)
        return 0;
    int goes_on = last_was_whole ? 1 : ignored_shrug_off(thread);
    if (goes_on <= 0)
        return goes_on;
    if (call->whole.number == SYS_recvmmsg)
        patience_clear_error(thread);
    return done >= end ? ask_for_messages(call, messages)
                       : ask_for_bytes(thread, transfer, &message,
                                       peeks(&call->whole, transfer) ? 0 : done, end);
}

int remainder_plan(struct thread *thread) {
    struct call *call = &thread->call;
    patience_follow_call(thread);
    const struct transfer *transfer = transfer_of(&call->made);
    int64_t result = call->made.result;
    bool was_piece = call->transferred > 0;
    if (!was_piece && (result <= 0 || !transfer || !can_fall_short(thread, transfer)))
        return 0;
    if (!was_piece)
        call->whole = call->issued;
    call->made.result = remainder_total(call, result);
    uint64_t start_ns = call->wait_start_ns;
    if (result > 0) {
        call->wait_start_ns = call->returned_ns;
        call->deadline_ns = 0;
        call->has_tried = false;
    }
    if (was_piece && result > 0 &&
        (call->issued.number == SYS_recvmsg || call->issued.number != call->whole.number))
        TRY(merge_header(thread, transfer, result));
    bool was_whole = was_piece && (uint64_t)result == call->piece_size;
    int goes_on =
        result > 0 || syscall_interrupted(result) ? plan_piece(thread, transfer, was_whole) : 0;
    if (goes_on > 0 && result > 0 && transfer->shape != BATCH)
        goes_on = patience_lasts(thread, transfer->receives, start_ns);
    call->transferred = goes_on > 0 ? call->made.result : 0;
    if (goes_on <= 0)
        call->issued = call->whole;
    return goes_on;
}
