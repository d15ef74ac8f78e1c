/* The calls that open, copy and close descriptors. */
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/close_range.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/file.h"
#include "record/hooks.h"
#include "record/objects.h"
#include "tracee/inject.h"
#include "tracee/layout.h"
#include "tracee/procfs.h"

/* Writes the maps or smaps file at `path` without the mappings in reserved ranges. */
static void write_program_maps(const char *path, int fd) {
    AUTO_FREE char *text = NULL;
    if (file_read_all(path, &text, NULL) < 0)
        return;
    bool hidden = false;
    struct procfs_mapping mapping;
    FILE *out = fdopen(dup(fd), "w");
    for (char *rest = text, *line; out && (line = strsep(&rest, "\n")) && rest;) {
        if (procfs_parse_mapping(line, &mapping))
            hidden = layout_is_reserved(mapping.start, mapping.end);
        if (!hidden)
            fprintf(out, "%s\n", line);
    }
    if (out)
        fclose(out);
}

/* Replaces the descriptor by one for a filtered copy, as of now. */
static int hide_reserved_ranges(struct thread *thread, int fd) {
    struct task *task = thread->task;
    AUTO_FREE char *target = procfs_link(task->tid, fd);
    if (fnmatch("/proc/*/maps", target, 0) != 0 && fnmatch("/proc/*/smaps", target, 0) != 0)
        return 0;
    AUTO_FREE char *path = alloc_printf("/proc/%d/fd/%d", task->tid, fd);
    AUTO_CLOSE int copy = memfd_create("maps", MFD_CLOEXEC);
    if (copy < 0)
        return error_from_errno("cannot copy %s", target);
    write_program_maps(path, copy);
    lseek(copy, 0, SEEK_SET);
    int flags = procfs_descriptor_flags(task->tid, fd);
    int remote = inject_descriptor(task, copy, O_RDONLY);
    TRY(remote);
    TRY(INJECT_STATUS(task, SYS_dup3, remote, fd, flags & O_CLOEXEC));
    return INJECT_STATUS(task, SYS_close, remote);
}

static bool may_name_maps(const struct recorder *recorder) {
    static const char suffix[] = "maps";
    const struct draft *draft = &recorder->draft;
    /* The path is the draft's only data, unless the call blocked, which opening /proc does not. */
    return draft->data.count >= strlen(suffix) &&
           memcmp(draft->data.items + draft->data.count - strlen(suffix), suffix, strlen(suffix)) ==
               0;
}

static int leave_open(struct thread *thread) {
    if (call_failed(thread))
        return 0;
    if (may_name_maps(thread->recorder))
        TRY(hide_reserved_ranges(thread, (int)thread->call.made.result));
    objects_follow_sizes(thread->recorder); /* For O_TRUNC. */
    return 0;
}

/* Linux closes the descriptor even if the call then fails or blocks. */
static int enter_close(struct thread *thread) {
    unsigned fd = thread->call.made.arguments[0];
    descriptors_forget(thread->descriptors, fd, fd);
    return 0;
}

static int leave_close_range(struct thread *thread) {
    const uint64_t *arguments = thread->call.made.arguments;
    if (call_failed(thread))
        return 0;
    if (arguments[2] & CLOSE_RANGE_UNSHARE)
        descriptors_unshare(&thread->descriptors);
    if (!(arguments[2] & CLOSE_RANGE_CLOEXEC))
        descriptors_forget(thread->descriptors, arguments[0], arguments[1]);
    return 0;
}

static int leave_dup(struct thread *thread) {
    const struct syscall_call *call = &thread->call.made;
    if (!call_failed(thread))
        descriptors_duplicate(thread->descriptors, (int)call->arguments[0], (int)call->result);
    return 0;
}

static int leave_fcntl(struct thread *thread) {
    int operation = (int)thread->call.made.arguments[1];
    return operation == F_DUPFD || operation == F_DUPFD_CLOEXEC ? leave_dup(thread) : 0;
}

static int leave_unshare(struct thread *thread) {
    if (!call_failed(thread) && (thread->call.made.arguments[0] & CLONE_FILES))
        descriptors_unshare(&thread->descriptors);
    return 0;
}

const struct hook descriptor_hooks[SYSCALL_HOOKS] = {
    [HOOK_OPEN] = {.leave = leave_open},
    [HOOK_CLOSE] = {.enter = enter_close},
    [HOOK_CLOSE_RANGE] = {.leave = leave_close_range},
    [HOOK_DUP] = {.leave = leave_dup},
    [HOOK_FCNTL] = {.leave = leave_fcntl},
    [HOOK_UNSHARE] = {.leave = leave_unshare},
};
