#include "record/files/served.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "engine/shortcut.h"
#include "record/events/draft.h"
#include "syscall/kinds.h"
#include "tracee/layout.h"
#include "tracee/procfs.h"

struct view {
    struct procfs_mapping mapping;
    char *path; /* That leads us to the file. */
    int copy;
    bool is_first; /* Of the file's views. */
};

/* The copying thread may outlive the call, and whoever lets go last frees this. */
struct fetch {
    atomic_int users;
    int memory;
    int failure; /* An errno, or 0. */
    VEC(struct view) views;
};

void served_begin(struct recorder *recorder) {
    recorder->serves_files = true;
    shortcut_stop_calls(recorder->engine);
}

bool served_may_block(const struct thread *thread) {
    const struct syscall_row *row = thread->call.plan.row;
    for (size_t i = 0; thread->recorder->serves_files && row && i < SYSCALL_ARGUMENTS; i++)
        if (row->arguments[i] == FD || row->arguments[i] == STRING)
            return true;
    return false;
}

bool served_includes(const struct thread *thread, dev_t device) {
    if (!thread->recorder->serves_files)
        return false;
    AUTO_FREE char *mounts = procfs_read(thread->task->tid, "mountinfo", NULL);
    AUTO_FREE char *number = alloc_printf(" %u:%u /", major(device), minor(device));
    const char *line = mounts ? strstr(mounts, number) : NULL;
    const char *type = line ? strstr(line, " - ") : NULL;
    return type && strncmp(type, " - fuse", strlen(" - fuse")) == 0;
}

static void let_go(struct fetch *fetch) {
    if (--fetch->users > 0)
        return;
    vec_each (view, &fetch->views) {
        free(view->path);
        release_descriptor(&view->copy);
    }
    vec_free(&fetch->views);
    release_descriptor(&fetch->memory);
    free(fetch);
}

/* A debugger needs all of a program or library. Of other files, the part in view will do. */
static bool fetch_view(int memory, const struct view *view) {
    uint8_t bytes[1 << 16];
    AUTO_CLOSE int file = open(view->path, O_RDONLY | O_CLOEXEC);
    bool is_whole = pread(file, bytes, 4, 0) == 4 && memcmp(bytes, "\177ELF", 4) == 0;
    ssize_t got = is_whole && view->is_first;
    while (got > 0)
        got = sendfile(view->copy, file, NULL, INT32_MAX);
    if (got < 0)
        return false;
    const struct procfs_mapping *mapping = &view->mapping;
    for (uint64_t at = mapping->start; at < mapping->end; at += got) {
        got = pread(memory, bytes, MIN(mapping->end - at, sizeof bytes), (off_t)at);
        if (got <= 0) /* The file has ended. */
            break;
        pwrite(memory, bytes, got, (off_t)at); /* It fails only if the process has gone. */
        off_t offset = (off_t)(mapping->offset + at - mapping->start);
        if (!is_whole && pwrite(view->copy, bytes, got, offset) != got)
            return false;
    }
    return true;
}

static void *fetch_views(void *argument) {
    struct fetch *fetch = argument;
    vec_each (view, &fetch->views)
        if (!fetch_view(fetch->memory, view))
            fetch->failure = errno ? errno : ENOSPC;
    let_go(fetch);
    return NULL;
}

static int add_view(struct thread *thread, const struct procfs_mapping *mapping) {
    struct fetch *fetch = thread->call.fetch;
    pid_t tid = thread->task->tid;
    if (!fetch) {
        fetch = thread->call.fetch = alloc_zeroed(sizeof *fetch);
        fetch->users = 1;
        fetch->memory = procfs_open(tid, O_RDWR, "mem");
        TRY(fetch->memory);
    }
    const struct view *last =
        fetch->views.count ? &fetch->views.items[fetch->views.count - 1] : NULL;
    struct view view = {.mapping = *mapping};
    view.is_first = !last || last->mapping.inode != mapping->inode;
    view.copy =
        view.is_first ? memfd_create("copy", MFD_CLOEXEC) : fcntl(last->copy, F_DUPFD_CLOEXEC, 0);
    if (view.copy < 0)
        return error_from_errno("cannot copy %s", mapping->name);
    view.path = thread->call.plan.row->hook == HOOK_MMAP
                    ? alloc_printf("/proc/%d/fd/%d", tid, (int)thread->call.made.arguments[4])
                    : alloc_printf("/proc/%d/root%s", tid, mapping->name);
    vec_push(&fetch->views, view);
    return 0;
}

static int start_copying(struct fetch *fetch) {
    sigset_t all;
    pthread_t copier;
    pthread_attr_t attributes;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &all);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, 1 << 20);
    fetch->users++;
    errno = pthread_create(&copier, &attributes, fetch_views, fetch);
    int status = errno ? error_from_errno("cannot start a thread to copy a mapped file") : 0;
    fetch->users -= status < 0;
    pthread_attr_destroy(&attributes);
    return status;
}

int served_fetch(struct thread *thread) {
    const struct call *call = &thread->call;
    struct range range = {0, UINT64_MAX};
    if (!thread->recorder->serves_files || call_failed(thread))
        return 0;
    if (call->plan.row->hook == HOOK_MMAP && !(call->made.arguments[3] & MAP_ANONYMOUS))
        range = (struct range){call->made.result, call->made.result + call->made.arguments[1]};
    else if (call->plan.row->hook != HOOK_EXEC)
        return 0;
    AUTO_FREE char *maps = procfs_read(thread->task->tid, "maps", NULL);
    struct procfs_mapping mapping;
    for (char *rest = maps, *line; (line = strsep(&rest, "\n"));) {
        if (!procfs_parse_mapping(line, &mapping) || !mapping.inode || mapping.end <= range.start ||
            mapping.start >= range.end || !served_includes(thread, mapping.device))
            continue;
        /* The kernel may have merged it with a neighbour, which is in use. */
        mapping.offset += MAX(mapping.start, range.start) - mapping.start;
        mapping.start = MAX(mapping.start, range.start);
        mapping.end = page_ceiling(MIN(mapping.end, range.end));
        TRY(add_view(thread, &mapping));
    }
    if (!call->fetch)
        return 0;
    call_set_phase(thread, CALL_FETCHING);
    return start_copying(call->fetch);
}

void served_review(struct thread *thread) {
    const struct fetch *fetch = thread->call.fetch;
    if (thread->call.phase != CALL_FETCHING || fetch->users > 1)
        return;
    call_set_phase(thread, CALL_RETURNED);
    if ((errno = fetch->failure))
        draft_fail(thread->recorder, error_from_errno("cannot copy a file of a FUSE mount"));
}

int served_open_copy(const struct thread *thread, uint64_t address) {
    if (thread->call.fetch)
        vec_each (view, &thread->call.fetch->views)
            if (view->mapping.start == address) {
                int copy = fcntl(view->copy, F_DUPFD_CLOEXEC, 0);
                if (copy < 0)
                    draft_fail(thread->recorder,
                               error_from_errno("cannot keep a mapped file open"));
                return copy;
            }
    return -1;
}

void served_release(struct thread *thread) {
    if (thread->call.fetch)
        let_go(thread->call.fetch);
    thread->call.fetch = NULL;
}

int served_find_file(const struct thread *thread, int folder, const char *path) {
    if (!thread->recorder->serves_files)
        return procfs_open_path(thread->task->tid, folder, path, O_PATH);
    AUTO_CLOSE int start =
        procfs_open_path(thread->task->tid, folder, *path == '/' ? "/" : "", O_PATH);
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_CACHED};
    int fd = (int)syscall(SYS_openat2, start, path + strspn(path, "/"), &how, sizeof how);
    if (fd < 0 && (errno == EMFILE || errno == ENFILE))
        draft_fail(thread->recorder, error_from_errno("cannot look up %s", path));
    return fd;
}
