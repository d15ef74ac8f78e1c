#include "record/calls/patience.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/time.h>
#include <termios.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "engine/shortcut.h"
#include "syscall/kinds.h"
#include "tracee/procfs.h"

enum { NS_PER_VTIME = NS_PER_SECOND / 10, MEMORY_DEVICES = 1, KERNEL_LOG = 11 };

/* A splice waits with a timeout only for its socket, which may be at either end. */
static bool splices_out(struct thread *thread) {
    const struct syscall_call *call = &thread->call.made;
    return call->number == SYS_splice && S_ISSOCK(call_descriptor(thread, call->arguments[2]).type);
}

static int awaited_descriptor(struct thread *thread) {
    return (int)thread->call.made.arguments[splices_out(thread) ? 2 : 0];
}

static int take_descriptor(struct thread *thread) {
    return procfs_take_descriptor(thread->process->id, awaited_descriptor(thread));
}

static mode_t descriptor_type(struct thread *thread) {
    return call_descriptor(thread, awaited_descriptor(thread)).type;
}

static int get_option(int socket, int option) {
    int value = 0;
    getsockopt(socket, SOL_SOCKET, option, &value, &(socklen_t){sizeof value});
    return value;
}

/* A pseudo-terminal's master shows the settings of its other end. */
static bool is_raw_terminal(int fd, struct termios *settings) {
    return tcgetattr(fd, settings) == 0 && !(settings->c_lflag & ICANON) &&
           ioctl(fd, TIOCGPTN, &(unsigned){0}) < 0;
}

static void set_deadline(struct call *call, uint64_t timeout_ns, int64_t result_if_over) {
    call->deadline_ns = call->wait_start_ns + timeout_ns;
    if (call->returned_ns >= call->deadline_ns)
        call->made.result = result_if_over;
}

/* 0 if it has none, or is no socket. */
static uint64_t timeout_of(int socket, bool receives) {
    struct timeval timeout = {0};
    getsockopt(socket, SOL_SOCKET, receives ? SO_RCVTIMEO : SO_SNDTIMEO, &timeout,
               &(socklen_t){sizeof timeout});
    return MIN(timeout.tv_sec, INT32_MAX) * NS_PER_SECOND + timeout.tv_usec * 1000;
}

static void keep_socket_deadline(struct thread *thread) {
    struct call *call = &thread->call;
    uint64_t number = call->made.number;
    bool sends = call->plan.row->hook == HOOK_WRITE || number == SYS_sendfile ||
                 number == SYS_connect || splices_out(thread);
    AUTO_CLOSE int socket = take_descriptor(thread);
    uint64_t timeout_ns = timeout_of(socket, !sends);
    bool goes_on = number == SYS_connect && get_option(socket, SO_DOMAIN) != AF_UNIX;
    if (timeout_ns)
        set_deadline(call, timeout_ns, goes_on ? -EINPROGRESS : -EAGAIN);
}

/* A send on a Unix socket has its whole timeout again after each piece. */
bool patience_lasts(struct thread *thread, bool receives, uint64_t start_ns) {
    struct call *call = &thread->call;
    AUTO_CLOSE int socket = take_descriptor(thread);
    uint64_t timeout_ns = timeout_of(socket, receives);
    if (!timeout_ns || (!receives && get_option(socket, SO_DOMAIN) == AF_UNIX))
        return true;
    call->wait_start_ns = start_ns;
    call->deadline_ns = start_ns + timeout_ns;
    return call->returned_ns < call->deadline_ns;
}

static void keep_terminal_deadline(struct thread *thread) {
    AUTO_CLOSE int fd = take_descriptor(thread);
    struct termios settings;
    if (is_raw_terminal(fd, &settings) && settings.c_cc[VTIME] &&
        (!settings.c_cc[VMIN] || thread->call.transferred))
        set_deadline(&thread->call, settings.c_cc[VTIME] * (uint64_t)NS_PER_VTIME, 0);
}

void patience_note_low_mark(struct thread *thread, int fd) {
    AUTO_CLOSE int socket = procfs_take_descriptor(thread->process->id, fd);
    if (get_option(socket, SO_RCVLOWAT) <= 1)
        return;
    thread->recorder->has_low_marks = true;
    shortcut_note_low_mark(thread->recorder->engine);
}

void patience_follow_call(struct thread *thread) {
    const struct call *call = &thread->call;
    if (call->made.number == SYS_setsockopt && (int)call->made.arguments[1] == SOL_SOCKET &&
        (int)call->made.arguments[2] == SO_RCVLOWAT)
        patience_note_low_mark(thread, awaited_descriptor(thread));
    if (!syscall_interrupted(call->made.result) || call->plan.row->arguments[0] != FD)
        return;
    if (call->made.result == -EINTR && S_ISSOCK(descriptor_type(thread)))
        keep_socket_deadline(thread);
    else if (call->plan.row->hook == HOOK_READ && S_ISCHR(descriptor_type(thread)))
        keep_terminal_deadline(thread);
}

/* Once a read has the least that it waits for, it also takes whatever else is there. */
static uint64_t at_least(int fd, uint64_t least, uint64_t done) {
    int waiting = 0;
    ioctl(fd, FIONREAD, &waiting);
    return least > 1 ? MAX(least, done + waiting) : done;
}

static uint64_t socket_goal(int socket, uint32_t flags, uint64_t done) {
    if (get_option(socket, SO_TYPE) != SOCK_STREAM || (flags & (MSG_OOB | MSG_ERRQUEUE)) ||
        ((flags & MSG_PEEK) && get_option(socket, SO_PEEK_OFF) > 0))
        return done;
    return flags & MSG_WAITALL ? UINT64_MAX
                               : at_least(socket, get_option(socket, SO_RCVLOWAT), done);
}

uint64_t patience_goal(struct thread *thread, uint32_t message_flags, uint64_t done) {
    AUTO_CLOSE int fd = take_descriptor(thread);
    struct stat file;
    struct termios settings;
    if (fstat(fd, &file) != 0)
        return done;
    if (S_ISSOCK(file.st_mode))
        return socket_goal(fd, message_flags, done);
    if (major(file.st_rdev) == MEMORY_DEVICES && minor(file.st_rdev) != KERNEL_LOG)
        return UINT64_MAX;
    if (!is_raw_terminal(fd, &settings))
        return done;
    if (settings.c_cc[VTIME])
        thread->call.deadline_ns =
            thread->call.wait_start_ns + settings.c_cc[VTIME] * (uint64_t)NS_PER_VTIME;
    return at_least(fd, settings.c_cc[VMIN], done);
}

void patience_clear_error(struct thread *thread) {
    AUTO_CLOSE int socket = take_descriptor(thread);
    get_option(socket, SO_ERROR);
}
