#include "record/files/excuses.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "record/files/lookouts.h"
#include "record/files/served.h"
#include "tracee/memory.h"
#include "tracee/procfs.h"

static void excuse(struct recorder *recorder, struct lookout *lookout, int openings, bool write) {
    lookouts_read_news(recorder);
    lookout->news.openings = MAX(lookout->news.openings - openings, 0);
    lookout->news.has_write &= !write;
    if (!lookout_has_news(lookout))
        lookout->news.late_object = 0;
}

void excuses_note_write(struct recorder *recorder, dev_t device, ino_t inode) {
    struct lookout *lookout = lookouts_find(recorder, device, inode);
    if (lookout && lookout->watch)
        excuse(recorder, lookout, 0, true);
}

/* Returns the lookout for a task's descriptor, if that hears of openings. */
static struct lookout *find_opened(const struct recorder *recorder, pid_t tid, int fd) {
    struct stat file;
    if (!recorder->writer || recorder->lookouts->inotify < 0 || fd < 0 ||
        !procfs_stat_descriptor(tid, fd, &file))
        return NULL;
    struct lookout *lookout = lookouts_find(recorder, file.st_dev, file.st_ino);
    return lookout && (lookout->interest & IN_OPEN) ? lookout : NULL;
}

static void excuse_openings(struct recorder *recorder, pid_t tid, int fd, int count) {
    struct lookout *lookout = find_opened(recorder, tid, fd);
    if (!lookout)
        return;
    excuse(recorder, lookout, count, false);
    lookout->own_readers += !(procfs_descriptor_flags(tid, fd) & (O_ACCMODE | O_PATH));
    lookout->is_in_doubt = recorder->lookouts->has_doubts = true;
}

int excuses_note_opening(struct recorder *recorder, int fd) {
    if (fd >= 0)
        excuse_openings(recorder, getpid(), fd, 1);
    return fd;
}

void excuses_note_openings(struct recorder *recorder, int fd) {
    excuse_openings(recorder, getpid(), fd, INT_MAX);
}

/* inotify takes a change of the modification time alone for a write. */
static void follow_utimensat(struct thread *thread) {
    const uint64_t *arguments = thread->call.made.arguments;
    struct timespec times[2];
    if (!arguments[2] || !call_read(thread, arguments[2], times, sizeof times) ||
        times[0].tv_nsec != UTIME_OMIT || times[1].tv_nsec == UTIME_OMIT)
        return;
    char path[PATH_MAX];
    path[arguments[1] ? memory_read(thread->task, arguments[1], path, sizeof path - 1) : 0] = 0;
    struct stat file;
    pid_t tid = thread->task->tid;
    AUTO_CLOSE int named = *path ? served_find_file(thread, (int)arguments[0], path) : -1;
    if (*path ? procfs_stat_descriptor(getpid(), named, &file)
              : procfs_stat_descriptor(tid, (int)arguments[0], &file))
        excuses_note_write(thread->recorder, file.st_dev, file.st_ino);
}

static void follow_removal(struct thread *thread, tracee_address start, uint64_t length) {
    space_each_in (view, thread->task->space, start, start + length) {
        const struct file_object *file = (struct file_object *)view->object;
        if (file)
            excuses_note_write(thread->recorder, file->device, file->inode);
    }
}

void excuses_follow_call(struct thread *thread) {
    const struct syscall_call *call = &thread->call.made;
    if (thread->recorder->lookouts->inotify < 0)
        return;
    if (thread->call.plan.row->hook == HOOK_OPEN)
        excuse_openings(thread->recorder, thread->task->tid, (int)call->result, 1);
    else if (call->number == SYS_utimensat)
        follow_utimensat(thread);
    else if (call->number == SYS_madvise && call->arguments[2] == MADV_REMOVE)
        follow_removal(thread, call->arguments[0], call->arguments[1]);
}

bool excuses_are_due(const struct recorder *recorder) {
    vec_each (thread, &recorder->threads)
        if ((call_is(*thread, HOOK_OPEN) || call_is(*thread, HOOK_TRANSFER) ||
             ((*thread)->state == THREAD_IN_CALL && (*thread)->call.exclusive)) &&
            procfs_state((*thread)->task->tid) != 'S')
            return true;
    return false;
}
