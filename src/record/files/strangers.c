#include "record/files/strangers.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "record/events/draft.h"
#include "tracee/procfs.h"

/* After the first few, surveys get a tenth of the time. */
enum { FREE_SURVEYS = 16, PAUSE_FACTOR = 9 };

struct known_grip {
    dev_t device;
    ino_t inode;
    enum grip grip;
};

/* Returns the next entry of the folder that is a number, or -1. */
static int next_number(DIR *folder, const char **name) {
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (*(*name = entry->d_name) >= '0' && **name <= '9')
            return (int)strtol(*name, NULL, 10);
    return -1;
}

static DIR *open_descriptors(pid_t process) {
    AUTO_FREE char *path = alloc_printf("/proc/%d/fd", process);
    return opendir(path);
}

/* Descriptors come first, since a process may map a file and then close it. */
static void note_grips(struct recorder *recorder, pid_t process) {
    DIR *folder = open_descriptors(process);
    const char *name;
    struct stat link, file;
    for (int fd; (fd = next_number(folder, &name)) >= 0;)
        if (procfs_stat_descriptor(process, fd, &file) && S_ISREG(file.st_mode) &&
            fstatat(dirfd(folder), name, &link, AT_SYMLINK_NOFOLLOW) == 0)
            vec_push(&recorder->surveys.grips,
                     (struct known_grip){file.st_dev, file.st_ino,
                                         link.st_mode & S_IWUSR ? GRIP_CAN_WRITE : GRIP_READS});
    if (folder)
        closedir(folder);
    AUTO_FREE char *text = procfs_read(process, "maps", NULL);
    struct procfs_mapping theirs;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        if (procfs_parse_mapping(line, &theirs) && theirs.shared)
            vec_push(
                &recorder->surveys.grips,
                (struct known_grip){theirs.device, theirs.inode,
                                    theirs.protection & PROT_WRITE ? GRIP_CAN_STORE : GRIP_READS});
}

static void survey(struct recorder *recorder) {
    uint64_t start = clock_now_ns();
    DIR *folder = opendir("/proc");
    if (!folder) {
        draft_fail(recorder, error_from_errno("cannot list /proc"));
        return;
    }
    recorder->surveys.grips.count = 0;
    const char *name;
    for (pid_t process; (process = next_number(folder, &name)) >= 0;)
        if (process != getpid() && !map_get(&recorder->tracer.tasks, process))
            note_grips(recorder, process);
    closedir(folder);
    uint64_t end = clock_now_ns();
    recorder->surveys.next_ns =
        ++recorder->surveys.count < FREE_SURVEYS ? 0 : end + PAUSE_FACTOR * (end - start);
}

enum grip strangers_grip(struct recorder *recorder, dev_t device, ino_t inode) {
    survey(recorder);
    enum grip most = GRIP_NONE;
    vec_each (known_grip, &recorder->surveys.grips)
        if (known_grip->inode == inode && known_grip->device == device)
            most = MAX(most, known_grip->grip);
    return most;
}

bool strangers_may_have(const struct recorder *recorder, ino_t inode) {
    vec_each (known_grip, &recorder->surveys.grips)
        if (known_grip->inode == inode)
            return true;
    return clock_now_ns() >= recorder->surveys.next_ns;
}

bool strangers_include(const struct recorder *recorder, pid_t process) {
    if (process == getpid() || map_get(&recorder->tracer.tasks, process))
        return false;
    for (size_t i = recorder->outline.processes.count; i-- > 0;)
        if (recorder->outline.processes.items[i]->id == (uint32_t)process)
            return false;
    return true;
}

bool strangers_are_behind(const struct thread *thread, int fd, bool if_unconnected) {
    struct stat status;
    if (!procfs_stat_descriptor(thread->task->tid, fd, &status) || !S_ISSOCK(status.st_mode))
        return false;
    AUTO_CLOSE int copy = procfs_take_descriptor(thread->process->id, fd);
    struct ucred peer;
    if (copy < 0 ||
        getsockopt(copy, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0)
        return true;
    return peer.uid == (uid_t)-1 ? if_unconnected : strangers_include(thread->recorder, peer.pid);
}

bool strangers_are_connected(const struct thread *thread) {
    DIR *folder = open_descriptors(thread->task->tid);
    const char *name;
    bool found = false;
    for (int fd; !found && (fd = next_number(folder, &name)) >= 0;)
        found = fd > STDERR_FILENO && strangers_are_behind(thread, fd, false);
    if (folder)
        closedir(folder);
    return found;
}
