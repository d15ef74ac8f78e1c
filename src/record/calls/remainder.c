#include "record/calls/remainder.h"

#include <errno.h>
#include <limits.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "syscall/kinds.h"
#include "tracee/inject.h"
#include "tracee/memory.h"
#include "tracee/procfs.h"

enum { NO_FLAGS = -1 };

static const struct transfer {
    uint64_t number, for_piece;
    enum { ONE_BUFFER, VECTOR, MESSAGE } shape;
    int flags_argument;
} transfers[] = {
    {SYS_write, SYS_write, ONE_BUFFER, NO_FLAGS}, {SYS_writev, SYS_write, VECTOR, NO_FLAGS},
    {SYS_sendto, SYS_sendto, ONE_BUFFER, 3},      {SYS_sendmsg, SYS_sendto, MESSAGE, 2},
    {SYS_recvfrom, SYS_recvfrom, ONE_BUFFER, 3},  {SYS_recvmsg, SYS_recvfrom, MESSAGE, 2},
};

static const struct transfer *transfer_of(const struct syscall_call *call) {
    for (size_t i = 0; i < ARRAY_LENGTH(transfers); i++)
        if (transfers[i].number == call->number)
            return &transfers[i];
    return NULL;
}

bool remainder_can_follow(const struct syscall_call *call) {
    return transfer_of(call);
}

/* The rest of the buffer that the byte at `offset` is in. Empty if there is no such byte. */
static struct iovec piece_at(struct task *task, const struct syscall_call *call,
                             const struct transfer *transfer, uint64_t offset) {
    struct msghdr message = {.msg_iov = (void *)call->arguments[1],
                             .msg_iovlen = (uint32_t)call->arguments[2]};
    struct iovec pieces[IOV_MAX] = {{(void *)call->arguments[1], call->arguments[2]}};
    size_t count = 1;
    if (transfer->shape == MESSAGE &&
        memory_read(task, call->arguments[1], &message, sizeof message) != sizeof message)
        return (struct iovec){0};
    if (transfer->number == SYS_recvmsg && message.msg_control) /* The rest would lose it. */
        return (struct iovec){0};
    if (transfer->shape != ONE_BUFFER && message.msg_iovlen <= IOV_MAX)
        count = memory_read(task, (uintptr_t)message.msg_iov, pieces,
                            message.msg_iovlen * sizeof *pieces) /
                sizeof *pieces;
    for (size_t i = 0; i < count; offset -= pieces[i++].iov_len)
        if (offset < pieces[i].iov_len)
            return (struct iovec){(char *)pieces[i].iov_base + offset, pieces[i].iov_len - offset};
    return (struct iovec){0};
}

/* Leaves `value` alone unless the call's descriptor is a socket. */
static void get_option(const struct thread *thread, int option, void *value, socklen_t size) {
    int fd = (int)thread->call.made.arguments[0];
    struct stat file;
    if (!procfs_stat_descriptor(thread->task->tid, fd, &file) || !S_ISSOCK(file.st_mode))
        return;
    AUTO_CLOSE int socket = procfs_take_descriptor(thread->process->id, fd);
    getsockopt(socket, SOL_SOCKET, option, value, &size);
}

/* A short datagram is whole. */
static bool is_byte_stream(const struct thread *thread) {
    int type = 0;
    get_option(thread, SO_TYPE, &type, sizeof type);
    return type == SOCK_STREAM;
}

/* A call on a socket with a timeout fails with EINTR, and would get the whole time anew. */
static void keep_deadline(struct thread *thread) {
    struct call *call = &thread->call;
    uint64_t number = call->made.number;
    enum syscall_hook hook = call->plan.row->hook;
    if (call->made.result != -EINTR || call->plan.row->arguments[0] != FD)
        return;
    bool sends = hook == HOOK_WRITE || number == SYS_sendfile || number == SYS_connect;
    struct timeval timeout = {0};
    get_option(thread, sends ? SO_SNDTIMEO : SO_RCVTIMEO, &timeout, sizeof timeout);
    if (!timerisset(&timeout))
        return;
    call->deadline_ns = call->wait_start_ns + MIN(timeout.tv_sec, INT32_MAX) * NS_PER_SECOND +
                        timeout.tv_usec * 1000;
    if (call->returned_ns >= call->deadline_ns)
        call->made.result = number == SYS_connect ? -EINPROGRESS : -EAGAIN;
}

/* The kernel reports a SIGCONT as a trap, once the thread is on its way back to user mode. */
static int was_woken_for_nothing(struct thread *thread) {
    struct task *task = thread->task;
    bool woken = thread->call.woken;
    unsigned traps = task->traps;
    thread->call.woken = false;
    TRY(inject_enter_call(task));
    return (woken || task->traps != traps) && !task->group_stopped;
}

static int plan_piece(struct thread *thread, bool last_was_whole) {
    struct call *call = &thread->call;
    const struct syscall_call *whole = &call->whole;
    const struct transfer *transfer = transfer_of(whole);
    if (!transfer)
        return 0;
    int fd = (int)whole->arguments[0];
    uint32_t flags =
        transfer->flags_argument == NO_FLAGS ? 0 : whole->arguments[transfer->flags_argument];
    bool receives = transfer->for_piece == SYS_recvfrom;
    if (receives && (flags & (MSG_WAITALL | MSG_PEEK)) != MSG_WAITALL)
        return 0;
    struct iovec piece = piece_at(thread->task, whole, transfer, call->made.result);
    if (!piece.iov_len)
        return 0;
    int goes_on = last_was_whole ? 1 : was_woken_for_nothing(thread);
    TRY(goes_on);
    if (!goes_on || (receives && !is_byte_stream(thread)))
        return 0;
    call->issued = (struct syscall_call){
        transfer->for_piece,
        {fd, (uintptr_t)piece.iov_base, piece.iov_len, flags & ~(uint32_t)MSG_FASTOPEN},
        0};
    return 1;
}

int remainder_plan(struct thread *thread) {
    struct call *call = &thread->call;
    keep_deadline(thread);
    int64_t result = call->made.result;
    bool was_piece = call->transferred > 0;
    if (!was_piece && (result <= 0 || !call->may_block))
        return 0;
    if (!was_piece)
        call->whole = call->issued;
    call->made.result = call->transferred + (result > 0 ? result : 0);
    if (result > 0) {
        call->wait_start_ns = call->returned_ns;
        call->deadline_ns = 0;
        call->has_tried = false;
    }
    bool was_whole = was_piece && (uint64_t)result == call->issued.arguments[2];
    int goes_on = result > 0 || syscall_interrupted(result) ? plan_piece(thread, was_whole) : 0;
    call->transferred = goes_on > 0 ? call->made.result : 0;
    if (goes_on <= 0)
        call->issued = call->whole;
    return goes_on;
}
