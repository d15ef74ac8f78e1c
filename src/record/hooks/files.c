/* The calls that open or serve files, or that change them other than by writing. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/falloc.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/fanotify.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "record/files/objects.h"
#include "record/files/served.h"
#include "record/hooks/hooks.h"
#include "record/hooks/proc_views.h"
#include "tracee/memory.h"
#include "tracee/procfs.h"

static bool is_relative_call(const struct syscall_call *call) {
    return call->number == SYS_openat || call->number == SYS_openat2 ||
           call->number == SYS_open_by_handle_at;
}

static void read_path(const struct thread *thread, char path[PATH_MAX]) {
    enum { USUAL_LENGTH = 255 };
    tracee_address address = thread->call.made.arguments[is_relative_call(&thread->call.made)];
    path[memory_read(thread->task, address, path, USUAL_LENGTH)] = 0;
    if (strlen(path) == USUAL_LENGTH)
        path[memory_read(thread->task, address, path, PATH_MAX - 1)] = 0;
}

/* Returns an O_PATH descriptor for the file that the call names. */
static int find_named_file(const struct thread *thread) {
    const struct syscall_call *call = &thread->call.made;
    int folder = is_relative_call(call) ? (int)call->arguments[0] : AT_FDCWD;
    char path[PATH_MAX];
    read_path(thread, path);
    return served_find_file(thread, folder, path);
}

/* Only the device and the inode are set, unless there is no such file. */
static struct descriptor identify_named_file(const struct thread *thread) {
    AUTO_CLOSE int fd = find_named_file(thread);
    struct stat file;
    return fd >= 0 && procfs_stat_descriptor(getpid(), fd, &file)
               ? (struct descriptor){.device = file.st_dev, .inode = file.st_ino}
               : (struct descriptor){0};
}

static bool truncates(const struct thread *thread) {
    const struct syscall_call *call = &thread->call.made;
    uint64_t flags = call->arguments[is_relative_call(call) + 1];
    if (call->number == SYS_openat2 &&
        memory_read_all(thread->task, flags, &flags, sizeof flags) < 0)
        return false;
    return call->number == SYS_creat || (flags & O_TRUNC);
}

static bool clones_file(const struct thread *thread) {
    return thread->call.plan.request == FICLONE || thread->call.plan.request == FICLONERANGE;
}

/* Zeros if the call changes none. */
static struct descriptor changed_file(struct thread *thread) {
    enum syscall_hook hook = thread->call.plan.row->hook;
    if ((hook == HOOK_OPEN && !truncates(thread)) || (hook == HOOK_IOCTL && !clones_file(thread)))
        return (struct descriptor){0};
    return hook == HOOK_OPEN || thread->call.made.number == SYS_truncate
               ? identify_named_file(thread)
               : call_descriptor(thread, thread->call.made.arguments[0]);
}

static bool changes_mapped_file(struct thread *thread) {
    struct descriptor file = changed_file(thread);
    return objects_include(thread->recorder, &file);
}

static bool change_meets(struct thread *thread) {
    struct descriptor file = changed_file(thread);
    return objects_may_be_seen_elsewhere(thread->lane, &file);
}

static int enter_change(struct thread *thread) {
    struct descriptor file = changed_file(thread);
    thread->call.exclusive = objects_include(thread->recorder, &file);
    thread->call.names_no_file = !file.inode;
    return 0;
}

/* A new file can get the inode of one that another lane has unmapped without saying so yet. */
static bool has_reused_inode(struct thread *thread, int fd) {
    struct descriptor opened = call_descriptor(thread, fd);
    if (!thread->call.names_no_file || !objects_include(thread->recorder, &opened))
        return false;
    struct descriptor named = identify_named_file(thread);
    return named.device == opened.device && named.inode == opened.inode;
}

static int leave_open(struct thread *thread) {
    int fd = (int)thread->call.made.result;
    if (call_failed(thread))
        return 0;
    if (truncates(thread))
        return has_reused_inode(thread, fd) ? 0 : objects_follow_write(thread, fd, 0, 0);
    char path[PATH_MAX];
    read_path(thread, path);
    return proc_views_follow_open(thread, path, fd);
}

static int leave_resize(struct thread *thread) {
    const struct syscall_call *call = &thread->call.made;
    if (call_failed(thread) || !changes_mapped_file(thread))
        return 0;
    if (call->number == SYS_truncate) {
        AUTO_CLOSE int fd = find_named_file(thread);
        return objects_follow_truncation(thread->recorder, fd);
    }
    uint64_t mode = call->number == SYS_fallocate ? call->arguments[1] : 0, length = 0;
    if (mode & (FALLOC_FL_COLLAPSE_RANGE | FALLOC_FL_INSERT_RANGE))
        length = INT64_MAX;
    else if (mode & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE))
        length = call->arguments[3];
    return objects_follow_write(thread, (int)call->arguments[0], length ? call->arguments[2] : 0,
                                length);
}

static int enter_ioctl(struct thread *thread) {
    thread->call.exclusive = clones_file(thread);
    return 0;
}

static int leave_ioctl(struct thread *thread) {
    const struct syscall_call *call = &thread->call.made;
    struct file_clone_range range = {0};
    if (!clones_file(thread) || call_failed(thread))
        return 0;
    if (thread->call.plan.request == FICLONERANGE)
        TRY(memory_read_all(thread->task, call->arguments[2], &range, sizeof range));
    return objects_follow_write(thread, (int)call->arguments[0], range.dest_offset,
                                range.src_length ? range.src_length : INT64_MAX);
}

/* The first argument of fsopen, or the third of mount, names the type. */
static int enter_mount(struct thread *thread) {
    const struct syscall_call *call = &thread->call.made;
    char type[4];
    if (call_read(thread, call->arguments[call->number == SYS_mount ? 2 : 0], type, sizeof type) &&
        memcmp(type, "fuse", sizeof type) == 0)
        served_begin(thread->recorder);
    return 0;
}

/* Our own reading of a mapped file would wait for the listener's leave. */
static int enter_fanotify(struct thread *thread) {
    if (!(thread->call.made.arguments[0] & (FAN_CLASS_CONTENT | FAN_CLASS_PRE_CONTENT)))
        return 0;
    draft_warn(thread->recorder, "fanotify_init fails with EPERM for permission events: reprise "
                                 "itself would have to wait for the program's answers");
    return call_skip(thread, -EPERM);
}

const struct hook file_hooks[SYSCALL_HOOKS] = {
    [HOOK_MOUNT] = {.enter = enter_mount, .meets = hook_always_meets},
    [HOOK_FANOTIFY] = {.enter = enter_fanotify},
    [HOOK_OPEN] = {.enter = enter_change, .leave = leave_open, .meets = change_meets},
    [HOOK_RESIZE] = {.enter = enter_change, .leave = leave_resize, .meets = change_meets},
    [HOOK_IOCTL] = {.enter = enter_ioctl, .leave = leave_ioctl, .meets = change_meets},
};
