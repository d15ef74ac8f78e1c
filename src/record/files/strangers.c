#include "record/files/strangers.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "record/events/draft.h"
#include "tracee/procfs.h"

/* After the first few, surveys get a tenth of the time. Those that can wait get a fiftieth. */
enum { FREE_SURVEYS = 16, PAUSE_FACTOR = 9, LONG_PAUSE_FACTOR = 49 };

struct known_grip {
    dev_t device;
    ino_t inode;
    enum grip grip;
    pid_t process;
};

/* Descriptors come first, since a process may map a file and then close it. */
static void note_grips(struct recorder *recorder, pid_t process) {
    DIR *folder = procfs_list_descriptors(process);
    struct stat link, file;
    for (int fd; (fd = procfs_next_number(folder)) >= 0;) {
        char name[sizeof "2147483647"];
        snprintf(name, sizeof name, "%d", fd);
        if (procfs_stat_descriptor(process, fd, &file) && S_ISREG(file.st_mode) &&
            fstatat(dirfd(folder), name, &link, AT_SYMLINK_NOFOLLOW) == 0)
            vec_push(&recorder->surveys.grips,
                     (struct known_grip){file.st_dev, file.st_ino,
                                         link.st_mode & S_IWUSR ? GRIP_CAN_WRITE : GRIP_READS,
                                         process});
    }
    if (folder)
        closedir(folder);
    AUTO_FREE char *text = procfs_read(process, "maps", NULL);
    struct procfs_mapping theirs;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        if (!procfs_parse_mapping(line, &theirs) || !theirs.inode)
            continue;
        bool can_store = theirs.shared && (theirs.protection & PROT_WRITE);
        vec_push(&recorder->surveys.grips,
                 (struct known_grip){theirs.device, theirs.inode,
                                     can_store ? GRIP_CAN_STORE : GRIP_READS, process});
    }
}

void strangers_survey(struct recorder *recorder) {
    uint64_t start = clock_now_ns();
    DIR *folder = opendir("/proc");
    if (!folder) {
        draft_fail(recorder, error_from_errno("cannot list /proc"));
        return;
    }
    recorder->surveys.grips.count = 0;
    for (pid_t process; (process = procfs_next_number(folder)) >= 0;)
        if (process != getpid() && !recorder_find_task(recorder, process))
            note_grips(recorder, process);
    closedir(folder);
    recorder->surveys.count++;
    recorder->surveys.end_ns = clock_now_ns();
    recorder->surveys.length_ns = recorder->surveys.end_ns - start;
}

/* Returns the child, if the process has one thread and one child, and is waiting. Else 0. */
static pid_t find_awaited_child(pid_t process) {
    enum { THREADS_FIELD = 20 };
    AUTO_FREE char *name = alloc_printf("task/%d/children", process);
    AUTO_FREE char *place = procfs_read(process, "wchan", NULL);
    AUTO_FREE char *status = procfs_read(process, "stat", NULL);
    AUTO_FREE char *children = procfs_read(process, name, NULL);
    if (!place || !status || !children || procfs_stat_field(status, THREADS_FIELD) != 1 ||
        (strcmp(place, "do_wait") != 0 && !strstr(place, "sigsuspend")))
        return 0;
    char *rest;
    pid_t child = (pid_t)strtol(children, &rest, 10);
    return strcmp(rest, " ") == 0 ? child : 0;
}

/* As a shell or `timeout` does, with all the descriptors that it has passed on. */
static bool waits_for_our_end(pid_t process) {
    while (process && process != getpid())
        process = find_awaited_child(process);
    return process;
}

struct grips strangers_grips(const struct recorder *recorder, dev_t device, ino_t inode) {
    struct grips grips = {0};
    vec_each (known, &recorder->surveys.grips) {
        if (known->inode != inode || known->device != device ||
            (known->grip == GRIP_CAN_WRITE && waits_for_our_end(known->process)))
            continue;
        grips.most = MAX(grips.most, known->grip);
        grips.count++;
    }
    return grips;
}

static bool has_paused(const struct recorder *recorder, unsigned factor) {
    return clock_now_ns() - recorder->surveys.end_ns >= factor * recorder->surveys.length_ns;
}

bool strangers_may_have(const struct recorder *recorder, ino_t inode) {
    if (recorder->surveys.count < FREE_SURVEYS || has_paused(recorder, PAUSE_FACTOR))
        return true;
    vec_each (known, &recorder->surveys.grips)
        if (known->inode == inode)
            return true;
    return false;
}

bool strangers_survey_is_cheap(const struct recorder *recorder) {
    return has_paused(recorder, LONG_PAUSE_FACTOR);
}

bool strangers_include(const struct recorder *recorder, pid_t process) {
    return process != getpid() && !recorder_find_task(recorder, process) &&
           !outline_process_at(&recorder->outline, process, UINT64_MAX);
}
