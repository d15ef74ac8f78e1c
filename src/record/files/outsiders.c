#include "record/files/outsiders.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "record/events/draft.h"
#include "tracee/procfs.h"

/* A survey reads the maps of every process. After the first few, they get a tenth of the time. */
enum { FREE_SURVEYS = 16, PAUSE_FACTOR = 9 };

struct outside_view {
    dev_t device;
    uint64_t inode;
    pid_t process;
};

static void note_views(struct recorder *recorder, pid_t process) {
    AUTO_FREE char *text = procfs_read(process, "maps", NULL);
    struct procfs_mapping theirs;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        if (procfs_parse_mapping(line, &theirs) && theirs.shared &&
            (theirs.protection & PROT_WRITE))
            vec_push(&recorder->surveys.views,
                     (struct outside_view){theirs.device, theirs.inode, process});
}

static void survey(struct recorder *recorder) {
    uint64_t start = clock_now_ns();
    DIR *folder = opendir("/proc");
    if (!folder) {
        draft_fail(recorder, error_from_errno("cannot list /proc"));
        return;
    }
    recorder->surveys.views.count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        pid_t process = (pid_t)strtol(entry->d_name, NULL, 10);
        if (process && !map_get(&recorder->tracer.tasks, process))
            note_views(recorder, process);
    }
    closedir(folder);
    uint64_t end = clock_now_ns();
    recorder->surveys.next_ns =
        ++recorder->surveys.count < FREE_SURVEYS ? 0 : end + PAUSE_FACTOR * (end - start);
}

static bool is_worth_checking(const struct recorder *recorder, uint64_t inode) {
    vec_each (view, &recorder->surveys.views)
        if (view->inode == inode)
            return true;
    return clock_now_ns() >= recorder->surveys.next_ns;
}

void outsiders_check(struct thread *thread, uint64_t address, const char *name) {
    struct recorder *recorder = thread->recorder;
    struct procfs_mapping ours;
    if (!procfs_find_mapping(thread->task->tid, address, &ours))
        return;
    survey(recorder);
    pid_t outsider = 0;
    vec_each (view, &recorder->surveys.views)
        if (!outsider && view->inode == ours.inode && view->device == ours.device)
            outsider = view->process;
    if (outsider)
        draft_warn(recorder,
                   "the program shares %s with process %d, which is not being recorded; replay "
                   "diverges if the program reads what that process stores there",
                   name, outsider);
}

/* How long ago, which is negative for the future. */
static int64_t age_ns(struct statx_timestamp time) {
    return (int64_t)(clock_read_ns(CLOCK_REALTIME) - (time.tv_sec * 1000000000ULL + time.tv_nsec));
}

void outsiders_check_file(struct thread *thread, int fd, uint64_t address, bool can_store) {
    struct recorder *recorder = thread->recorder;
    struct statx file;
    if (statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME | STATX_MTIME, &file) != 0)
        file = (struct statx){.stx_ino = address, .stx_mtime.tv_sec = time(NULL)}; /* Check it. */
    bool is_new = (file.stx_mask & STATX_BTIME) &&
                  age_ns(file.stx_btime) < (int64_t)(clock_now_ns() - recorder->start_ns);
    bool is_at_rest = !can_store && age_ns(file.stx_mtime) > (int64_t)clock_read_ns(CLOCK_BOOTTIME);
    uint64_t key = file.stx_ino ^ (uint64_t)(file.stx_dev_major << 20 | file.stx_dev_minor) << 32;
    if (is_new || is_at_rest || map_get(&recorder->warnings_given, key) ||
        !is_worth_checking(recorder, file.stx_ino))
        return;
    map_put(&recorder->warnings_given, key, true);
    AUTO_FREE char *name = procfs_link(getpid(), fd);
    outsiders_check(thread, address, name);
}
