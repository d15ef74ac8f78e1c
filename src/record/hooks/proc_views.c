#include "record/hooks/proc_views.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/file.h"
#include "engine/shortcut.h"
#include "record/hooks/hooks.h"
#include "record/hooks/proc_text.h"
#include "record/state/identity.h"
#include "record/state/scratch.h"
#include "tracee/inject.h"
#include "tracee/layout.h"
#include "tracee/memory.h"
#include "tracee/procfs.h"

/* Writes the maps or smaps file at `path` without the mappings in reserved ranges. */
static int write_program_maps(const struct space *space, const char *path, int fd) {
    AUTO_FREE char *text = NULL;
    int status = file_read_all(path, &text, NULL);
    if (status < 0) /* That of a process which has gone stays empty. */
        return status == -EMFILE || status == -ENFILE || status == -ENOMEM ? status : 0;
    bool hidden = false;
    struct procfs_mapping mapping;
    FILE *out = fdopen(dup(fd), "w");
    for (char *rest = text, *line; out && (line = strsep(&rest, "\n")) && rest;) {
        if (procfs_parse_mapping(line, &mapping))
            hidden = space_is_reserved(space, mapping.start, mapping.end);
        if (!hidden)
            fprintf(out, "%s\n", line);
    }
    return out && fclose(out) == 0 ? 0 : error_from_errno("cannot copy %s", path);
}

/* Whose maps a path such as /proc/ID/task/ID/maps has. The id is one that the reader knows. */
static const struct space *space_shown(const struct thread *reader, const char *path) {
    const char *digits = strrchr(path, '/');
    while (digits > path && digits[-1] != '/')
        digits--;
    const struct thread *shown = thread_find(reader->recorder, (pid_t)strtol(digits, NULL, 10));
    return (shown ?: reader)->task->space;
}

/* Replaces the descriptor by one for a filtered copy, as of now. */
static int hide_reserved_ranges(struct thread *thread, int fd) {
    struct task *task = thread->task;
    AUTO_FREE char *target = procfs_link(task->tid, fd);
    if ((fnmatch("*/maps", target, 0) != 0 && fnmatch("*/smaps", target, 0) != 0) ||
        !procfs_is_file_of(task->tid, fd))
        return 0;
    AUTO_FREE char *path = alloc_printf("/proc/%d/fd/%d", task->tid, fd);
    AUTO_CLOSE int copy = memfd_create("maps", MFD_CLOEXEC);
    if (copy < 0)
        return error_from_errno("cannot copy %s", target);
    TRY(write_program_maps(space_shown(thread, target), path, copy));
    lseek(copy, 0, SEEK_SET);
    int flags = procfs_descriptor_flags(task->tid, fd);
    int remote = inject_descriptor(task, copy, O_RDONLY);
    if (remote < 0)
        return remote == -EMFILE ? 0 : remote;
    TRY(INJECT_STATUS(task, SYS_dup3, remote, fd, flags & O_CLOEXEC));
    return INJECT_STATUS(task, SYS_close, remote);
}

static uint64_t key_of(const struct descriptor *file) {
    return (uint64_t)file->device << 32 ^ file->inode;
}

static bool has_edited_name(const char *path) {
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    return strcmp(name, "status") == 0 || strcmp(name, "stat") == 0 || strcmp(name, "limits") == 0;
}

/* Notes whom the file describes. A /proc other than ours numbers tasks as its pid namespace does.
 */
static void note_edited_file(struct thread *thread, int fd) {
    struct recorder *recorder = thread->recorder;
    AUTO_FREE char *target = procfs_link(thread->task->tid, fd);
    if (!has_edited_name(target) || fnmatch("*/[0-9]*/*", target, 0) != 0)
        return;
    *strrchr(target, '/') = 0;
    pid_t id = (pid_t)strtol(strrchr(target, '/') + 1, NULL, 10);
    struct descriptor file = call_descriptor(thread, fd);
    struct stat ours;
    if (stat("/proc/self", &ours) != 0 || ours.st_dev != file.device) {
        const struct thread *owner =
            procfs_is_file_of(thread->task->tid, fd) ? identity_find(thread, id) : NULL;
        id = owner ? owner->task->tid : 0;
    }
    if (!thread_find(recorder, id))
        return;
    map_put(&recorder->edited_files, key_of(&file), id);
    shortcut_stop_reads(recorder->engine, file.device, file.inode);
}

int proc_views_follow_open(struct thread *thread, const char *path, int fd) {
    if (has_edited_name(path))
        note_edited_file(thread, fd);
    return fnmatch("*maps", path, 0) == 0 ? hide_reserved_ranges(thread, fd) : 0;
}

/* Enough for a status file that lists 65,536 groups. */
enum { TEXT_ROOM = 1 << 20 };

static const struct thread *described_thread(struct thread *reader) {
    const struct map *files = &reader->recorder->edited_files;
    if (files->count == 0)
        return NULL;
    struct descriptor file = call_descriptor(reader, reader->call.made.arguments[0]);
    return thread_find(reader->recorder, (pid_t)map_get(files, key_of(&file)));
}

/* The kernel only checks the call, with a length of 0. */
static int enter_read(struct thread *thread) {
    struct call *call = &thread->call;
    if (call->plan.buffers.count && !call->plan.has_bad_pointer && described_thread(thread) &&
        scratch_claim(thread, TEXT_ROOM)) {
        call->issued.arguments[2] = 0;
        call->exclusive = true;
    }
    return 0;
}

/* The reader fetches the text itself, since ids in it depend on the reader's namespaces. */
static int fetch_text(struct thread *thread, int fd) {
    uint64_t scratch = thread->call.scratch.start;
    const struct thread *owner = described_thread(thread);
    int64_t size = INJECT(thread->task, SYS_pread64, fd, scratch, TEXT_ROOM, 0);
    if (size < 0)
        return (int)size;
    AUTO_FREE char *text = alloc_zeroed(size + 1);
    TRY(memory_read_all(thread->task, scratch, text, size));
    free(thread->edited.text);
    thread->edited.text = owner ? proc_text_edit(owner, text) : alloc_printf("%s", text);
    return 0;
}

static int64_t deliver(struct thread *thread, const char *text) {
    size_t done = 0, left = strlen(text);
    vec_each (buffer, &thread->call.plan.buffers) {
        size_t size = buffer->sizing.traits & OUTPUT_BY_RESULT ? MIN(left, buffer->capacity) : 0;
        if (size && !draft_store(thread, buffer->address, text + done, size))
            return done ? (int64_t)done : -EFAULT;
        done += size;
        left -= size;
    }
    return (int64_t)done;
}

/* As in the kernel, a read from the start makes the text anew, and later ones go on through it. */
static int leave_read(struct thread *thread) {
    const struct syscall_call *call = &thread->call.made;
    if (thread->call.issued.arguments[2] == call->arguments[2] || call->result != 0)
        return 0;
    int fd = (int)call->arguments[0];
    struct descriptor file = call_descriptor(thread, fd);
    bool moves =
        call->number == SYS_read || call->number == SYS_readv || call->arguments[3] == UINT64_MAX;
    uint64_t offset = moves ? procfs_position(thread->task->tid, fd) : call->arguments[3];
    if (offset == 0 || thread->edited.file != key_of(&file)) {
        int status = fetch_text(thread, fd);
        if (status < 0)
            return status == -ESRCH ? status : call_return(thread, status);
        thread->edited.file = key_of(&file);
    }
    call_return(thread,
                deliver(thread, thread->edited.text + strnlen(thread->edited.text, offset)));
    if (!moves || call->result <= 0)
        return 0;
    int status = INJECT_STATUS(thread->task, SYS_lseek, fd, offset + call->result, SEEK_SET);
    return status == -ESRCH ? status : 0;
}

const struct hook view_hooks[SYSCALL_HOOKS] = {
    [HOOK_READ] = {.enter = enter_read, .leave = leave_read},
};
