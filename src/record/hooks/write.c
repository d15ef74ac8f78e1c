/* The calls that send bytes somewhere. Replay needs them only if they go to the recording's own
 * output, to a mapped file, or into a recorded process's memory. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "record/files/attachers.h"
#include "record/files/objects.h"
#include "record/files/served.h"
#include "record/files/streams.h"
#include "record/hooks/hooks.h"
#include "record/state/identity.h"
#include "record/state/scratch.h"
#include "syscall/sources.h"
#include "tracee/memory.h"
#include "tracee/procfs.h"

enum { NONE = -1 };

/* Which arguments hold the descriptors and the offsets. A transfer's offsets are behind pointers.
 */
struct shape {
    uint64_t number;
    int8_t out, out_offset, in, in_offset, length;
};

static struct shape shape_of(const struct thread *thread) {
    static const struct shape shapes[] = {
        {SYS_pwrite64, 0, 3, NONE, NONE, NONE},
        {SYS_pwritev, 0, 3, NONE, NONE, NONE},
        {SYS_pwritev2, 0, 3, NONE, NONE, NONE},
        {SYS_sendfile, 0, NONE, 1, 2, 3},
        {SYS_splice, 2, 3, 0, 1, 4},
        {SYS_copy_file_range, 2, 3, 0, 1, 4},
        {SYS_tee, 1, NONE, 0, NONE, 2},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(shapes); i++)
        if (shapes[i].number == thread->call.made.number)
            return shapes[i];
    return (struct shape){0, 0, NONE, NONE, NONE, NONE};
}

static struct descriptor destination(struct thread *thread) {
    return call_descriptor(thread, thread->call.made.arguments[shape_of(thread).out]);
}

static bool is_nonblocking(const struct thread *thread, int argument) {
    int fd = (int)thread->call.made.arguments[argument];
    return procfs_descriptor_flags(thread->task->tid, fd) & O_NONBLOCK;
}

static int enter_write(struct thread *thread) {
    struct descriptor out = destination(thread);
    if (out.is_fuse_device) /* Someone else may have mounted it. */
        served_begin(thread->recorder);
    thread->call.exclusive = out.memory_of || objects_include(thread->recorder, &out);
    if (!out.stream || streams_claim(thread, out.stream))
        return 0;
    if (!out.is_file && (!thread->call.plan.blocks || is_nonblocking(thread, shape_of(thread).out)))
        return call_skip(thread, -EAGAIN);
    return call_postpone(thread, (struct syscall_call){.number = SYS_pause});
}

/* Where in the file at argument `fd` the finished call began. */
static uint64_t start_offset(struct thread *thread, int fd, int offset) {
    const struct syscall_call *call = &thread->call.made;
    uint64_t given = offset == NONE ? 0 : call->arguments[offset], end;
    bool is_transfer = shape_of(thread).in != NONE;
    if (!is_transfer && offset != NONE && given != (uint64_t)-1)
        return given;
    if (!is_transfer || !given || memory_read_all(thread->task, given, &end, sizeof end) < 0)
        end = procfs_position(thread->task->tid, (int)call->arguments[fd]);
    return end - call->result;
}

/* A /proc other than ours numbers tasks as the pid namespace that mounted it does. */
static struct thread *memory_owner(const struct thread *thread, const struct descriptor *file) {
    struct stat ours;
    if (!file->memory_of)
        return NULL;
    return stat("/proc/self", &ours) == 0 && ours.st_dev == file->device
               ? thread_find(thread->recorder, file->memory_of)
               : identity_find(thread, file->memory_of);
}

/* Either flag overrides the offset of a pwrite. */
static bool appends(const struct thread *thread, int fd) {
    const struct syscall_call *call = &thread->call.made;
    enum { NO_APPEND = 0x20 };
    uint64_t flags = call->number == SYS_pwritev2 ? call->arguments[5] : 0;
    return (flags & RWF_APPEND) ||
           (!(flags & NO_APPEND) && (procfs_descriptor_flags(thread->task->tid, fd) & O_APPEND));
}

static int follow_file_write(struct thread *thread) {
    struct shape shape = shape_of(thread);
    struct descriptor out = destination(thread);
    int fd = (int)thread->call.made.arguments[shape.out];
    uint64_t length = thread->call.made.result;
    struct thread *owner = memory_owner(thread, &out);
    if (!owner && !objects_include(thread->recorder, &out))
        return 0;
    uint64_t offset = start_offset(thread, shape.out, shape.out_offset);
    struct stat file;
    if (owner) {
        draft_memory(owner, offset, length);
        return 0;
    }
    if (appends(thread, fd) && procfs_stat_descriptor(thread->task->tid, fd, &file))
        offset = file.st_size - length;
    return objects_follow_write(thread, fd, offset, length);
}

struct output {
    struct thread *thread;
    uint64_t to_skip;
};

static void draft_output(void *context, uint64_t address, uint64_t length) {
    struct output *output = context;
    uint64_t skipped = MIN(output->to_skip, length);
    output->to_skip -= skipped;
    if (skipped < length)
        draft_output_memory(output->thread, output->thread->call.stream, address + skipped,
                            length - skipped);
}

static int leave_write(struct thread *thread) {
    struct syscall_memory memory = call_memory(thread);
    if (thread->call.made.result <= 0)
        return 0;
    if (thread->call.stream) {
        syscall_sources(&thread->call.made, &memory, draft_output,
                        &(struct output){thread, thread->call.logged_output});
        thread->call.logged_output = thread->call.made.result;
        streams_note_stop(thread->task->space);
    }
    return thread->call.exclusive ? follow_file_write(thread) : 0;
}

/* Has the kernel wait for data in the pipe instead, and the program make its call again. */
static int wait_for_pipe(struct thread *thread, int fd) {
    struct pollfd wanted = {.fd = fd, .events = POLLIN};
    uint64_t address = scratch_claim(thread, sizeof wanted);
    if (!address)
        return call_skip(thread, -ENOMEM);
    TRY(memory_write(thread->task, address, &wanted, sizeof wanted));
    return call_postpone(thread, (struct syscall_call){SYS_ppoll, {address, 1}, 0});
}

/* What is about to leave a pipe is gone afterwards, so copy it to a pipe of ours first. */
static int copy_pipe(struct thread *thread, struct shape shape) {
    struct call *call = &thread->call;
    int fd = (int)call->made.arguments[shape.in], ends[2];
    AUTO_CLOSE int source = procfs_open(thread->task->tid, O_RDONLY | O_NONBLOCK, "fd/%d", fd);
    if (source < 0 || fcntl(source, F_GETPIPE_SZ) < 0)
        return call_skip(thread, -EINVAL); /* Programs fall back on read and write. */
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
        return error_from_errno("cannot make a pipe to copy the program's output");
    AUTO_CLOSE int sink = ends[1];
    call->kept_fd = ends[0];
    ssize_t copied = tee(source, sink, call->made.arguments[shape.length], SPLICE_F_NONBLOCK);
    if (copied >= 0) {
        call->issued.arguments[shape.length] = copied;
        return 0;
    }
    bool refuses_to_wait = is_nonblocking(thread, shape.in) ||
                           (call->made.arguments[shape.length + 1] & SPLICE_F_NONBLOCK);
    return refuses_to_wait ? call_skip(thread, -EAGAIN) : wait_for_pipe(thread, fd);
}

static int enter_transfer(struct thread *thread) {
    struct call *call = &thread->call;
    struct shape shape = shape_of(thread);
    int fd = (int)call->made.arguments[shape.in];
    struct descriptor in = call_descriptor(thread, fd);
    TRY(enter_write(thread));
    if (!call->stream) {
        call->exclusive &= in.never_blocks;
        return 0;
    }
    if (!in.classified || call->course != COURSE_ISSUED)
        return 0;
    if (!in.is_file)
        return call->made.number == SYS_splice || call->made.number == SYS_tee
                   ? copy_pipe(thread, shape)
                   : call_skip(thread, -EINVAL);
    if (!served_includes(thread, in.device))
        call->kept_fd = procfs_open(thread->task->tid, O_RDONLY | O_NONBLOCK, "fd/%d", fd);
    return call->kept_fd < 0 ? call_skip(thread, -EINVAL) : 0;
}

static int leave_transfer(struct thread *thread) {
    struct call *call = &thread->call;
    struct shape shape = shape_of(thread);
    if (call->made.result <= 0)
        return 0;
    if (call->kept_fd >= 0) {
        lseek(call->kept_fd, (off_t)start_offset(thread, shape.in, shape.in_offset), SEEK_SET);
        draft_output_file(thread->recorder, call->stream, call->kept_fd, call->made.result);
    }
    return follow_file_write(thread);
}

static int leave_write_process(struct thread *thread) {
    const struct syscall_call *call = &thread->call.made;
    struct thread *owner = identity_find(thread, (pid_t)call->arguments[0]);
    struct iovec piece;
    uint64_t left = owner && call->result > 0 ? call->result : 0;
    for (uint64_t at = call->arguments[3]; left > 0; at += sizeof piece, left -= piece.iov_len) {
        TRY(memory_read_all(thread->task, at, &piece, sizeof piece));
        if (piece.iov_len > left)
            piece.iov_len = left;
        draft_memory(owner, (uintptr_t)piece.iov_base, piece.iov_len);
    }
    return 0;
}

/* A descriptor or a segment's id can give an outsider memory that another lane is using. */
static bool may_give_memory_away(struct thread *thread) {
    const struct syscall_call *call = &thread->call.made;
    struct msghdr message;
    return call->number == SYS_sendmmsg || attachers_have_secrets(thread->recorder) ||
           (call->number == SYS_sendmsg &&
            call_read(thread, call->arguments[1], &message, sizeof message) &&
            message.msg_controllen);
}

static bool write_meets(struct thread *thread) {
    struct descriptor out = destination(thread);
    return out.memory_of || out.is_fuse_device ||
           (S_ISSOCK(out.type) && may_give_memory_away(thread)) ||
           objects_may_be_seen_elsewhere(thread->lane, &out);
}

const struct hook write_hooks[SYSCALL_HOOKS] = {
    [HOOK_WRITE] = {.enter = enter_write, .leave = leave_write, .meets = write_meets},
    [HOOK_TRANSFER] = {.enter = enter_transfer, .leave = leave_transfer, .meets = write_meets},
    [HOOK_WRITE_PROCESS] = {.leave = leave_write_process,
                            .exclusive = true,
                            .meets = hook_always_meets},
};
