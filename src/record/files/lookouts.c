#include "record/files/lookouts.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/log.h"
#include "engine/shortcut.h"
#include "tracee/procfs.h"

enum { SPARE_WATCHES = 256 };

void lookouts_start(struct recorder *recorder) {
    recorder->lookouts = alloc_copy(&(struct lookouts){.inotify = -1}, sizeof(struct lookouts));
}

/* The last close of an inotify descriptor waits for milliseconds. If it is in flight to a socket
 * that only that message keeps alive, the kernel's garbage collector does the waiting. */
static void close_without_waiting(int inotify) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends) != 0) {
        close(inotify);
        return;
    }
    int passed[] = {inotify, ends[1]};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof passed)] = {0};
    struct cmsghdr *header = (void *)control;
    *header = (struct cmsghdr){CMSG_LEN(sizeof passed), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(header), passed, sizeof passed);
    sendmsg(ends[0], &(struct msghdr){.msg_control = control, .msg_controllen = sizeof control},
            MSG_DONTWAIT);
    close(inotify);
    close(ends[1]);
    close(ends[0]);
}

static void free_lookout(struct lookout *lookout) {
    if (lookout)
        free(lookout->name);
    free(lookout);
}

void lookouts_finish(struct recorder *recorder) {
    struct lookouts *lookouts = recorder->lookouts;
    if (!lookouts)
        return;
    for (size_t i = 0; i < lookouts->by_inode.capacity; i++)
        free_lookout((void *)lookouts->by_inode.slots[i].value);
    map_free(&lookouts->by_inode);
    map_free(&lookouts->by_watch);
    map_free(&lookouts->folder_users);
    vec_free(&lookouts->pending);
    if (lookouts->inotify >= 0)
        close_without_waiting(lookouts->inotify);
    free(lookouts);
}

static uint64_t key_of(dev_t device, ino_t inode) {
    return inode ^ device * 0x9e3779b97f4a7c15;
}

struct lookout *lookouts_find(const struct recorder *recorder, dev_t device, ino_t inode) {
    return recorder->writer ? map_get_pointer(&recorder->lookouts->by_inode, key_of(device, inode))
                            : NULL;
}

struct lookout *lookouts_for(struct recorder *recorder, dev_t device, ino_t inode) {
    struct map *all = &recorder->lookouts->by_inode;
    struct lookout *lookout = map_get_pointer(all, key_of(device, inode));
    if (!lookout) {
        lookout = alloc_copy(&(struct lookout){.device = device, .inode = inode}, sizeof *lookout);
        map_put_pointer(all, key_of(device, inode), lookout);
    }
    return lookout;
}

void lookouts_make_pending(struct recorder *recorder, struct lookout *lookout) {
    vec_each (known, &recorder->lookouts->pending)
        if (*known == lookout)
            return;
    vec_push(&recorder->lookouts->pending, lookout);
}

/* inotify merges an event into an equal one just before it, so a stranger's opening could hide
 * behind the program's. If the folder is watched too, its events come between them. */
static void watch_folder(struct lookouts *lookouts, struct lookout *lookout, int fd) {
    AUTO_FREE char *path = procfs_link(getpid(), fd);
    int number = inotify_add_watch(lookouts->inotify, dirname(path), OF_OPENINGS | IN_ONLYDIR);
    if (number < 0)
        return;
    lookout->folder_watch = number;
    map_put(&lookouts->folder_users, number, map_get(&lookouts->folder_users, number) + 1);
}

static void leave_folder(struct lookouts *lookouts, int number) {
    uint64_t others = map_get(&lookouts->folder_users, number) - 1;
    if (others) {
        map_put(&lookouts->folder_users, number, others);
    } else {
        map_remove(&lookouts->folder_users, number);
        inotify_rm_watch(lookouts->inotify, number);
    }
}

void lookouts_watch(struct recorder *recorder, struct lookout *lookout, int fd, uint32_t interest) {
    struct lookouts *lookouts = recorder->lookouts;
    if (!(interest & ~lookout->interest))
        return;
    if (lookouts->inotify < 0)
        lookouts->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    AUTO_FREE char *path = alloc_printf("/proc/self/fd/%d", fd);
    int number = lookouts->inotify < 0
                     ? -1
                     : inotify_add_watch(lookouts->inotify, path, interest | IN_MASK_ADD);
    if (number < 0) {
        if (!lookouts->has_failed && errno != EACCES)
            log_message("warning: cannot watch mapped files (inotify: %s); replay diverges if a "
                        "process outside the recording changes one",
                        strerror(errno));
        lookouts->has_failed |= errno != EACCES;
        return;
    }
    if (!lookout->name)
        lookout->name = procfs_link(getpid(), fd);
    if (interest & ~lookout->interest & IN_OPEN)
        shortcut_mark_file(recorder->engine, lookout->device, lookout->inode, MARK_WATCHED);
    lookout->watch = number;
    lookout->interest |= interest;
    map_put_pointer(&lookouts->by_watch, number, lookout);
    if (interest & IN_OPEN) {
        watch_folder(lookouts, lookout, fd);
        shortcut_stop_call(recorder->engine, SYS_utimensat);
    }
}

static void forget_watch(struct recorder *recorder, const struct lookout *lookout) {
    struct lookouts *lookouts = recorder->lookouts;
    if (lookout->interest & IN_OPEN)
        shortcut_mark_file(recorder->engine, lookout->device, lookout->inode, -MARK_WATCHED);
    map_remove(&lookouts->by_watch, lookout->watch);
    if (lookout->folder_watch)
        leave_folder(lookouts, lookout->folder_watch);
}

/* For a watch that inotify has dropped. Another file may get the inode. */
static void start_anew(struct recorder *recorder, struct lookout *lookout) {
    forget_watch(recorder, lookout);
    free(lookout->name);
    *lookout = (struct lookout){.device = lookout->device, .inode = lookout->inode};
}

static void add_news(struct recorder *recorder, struct lookout *lookout, uint32_t events) {
    events &= lookout->interest;
    lookout->news.openings += !!(events & IN_OPEN);
    lookout->news.reader_closes += !!(events & IN_CLOSE_NOWRITE);
    lookout->news.has_write |= events & IN_MODIFY;
    lookout->news.has_writer_close |= events & IN_CLOSE_WRITE;
    lookouts_make_pending(recorder, lookout);
}

static void take_event(struct recorder *recorder, const struct inotify_event *event) {
    struct lookouts *lookouts = recorder->lookouts;
    struct lookout *lookout = map_get_pointer(&lookouts->by_watch, event->wd);
    if (event->mask & IN_Q_OVERFLOW) {
        vec_each (file, &recorder->objects)
            add_news(recorder, lookouts_for(recorder, (*file)->device, (*file)->inode),
                     IN_OPEN | IN_CLOSE_WRITE);
    } else if (lookout && !(event->mask & IN_IGNORED)) {
        add_news(recorder, lookout, event->mask);
    } else if (lookout && lookout->watch == event->wd) {
        start_anew(recorder, lookout);
    } else if (lookout) {
        map_remove(&lookouts->by_watch, event->wd);
    }
}

void lookouts_read_news(struct recorder *recorder) {
    enum { LONGEST = sizeof(struct inotify_event) + NAME_MAX + 1, ROOM = 16 * LONGEST };
    _Alignas(struct inotify_event) char events[ROOM];
    int inotify = recorder->writer ? recorder->lookouts->inotify : -1;
    for (ssize_t got = ROOM; inotify >= 0 && got > ROOM - LONGEST;) {
        got = read(inotify, events, ROOM);
        for (ssize_t at = 0; at < got;) {
            const struct inotify_event *event = (void *)(events + at);
            take_event(recorder, event);
            at += (ssize_t)(sizeof *event + event->len);
        }
    }
}

void lookouts_drop_idle(struct recorder *recorder) {
    struct lookouts *lookouts = recorder->lookouts;
    if (lookouts->by_watch.count <= 2 * recorder->objects.count + SPARE_WATCHES ||
        lookouts->pending.count)
        return;
    struct map all = lookouts->by_inode;
    lookouts->by_inode = (struct map){0};
    vec_each (file, &recorder->objects) {
        uint64_t key = key_of((*file)->device, (*file)->inode);
        if (map_get(&all, key))
            map_put(&lookouts->by_inode, key, map_get(&all, key));
    }
    for (size_t i = 0; i < all.capacity; i++) {
        struct lookout *lookout = (void *)all.slots[i].value;
        if (!lookout || map_get(&lookouts->by_inode, all.slots[i].key))
            continue;
        if (lookout->is_exposed)
            lookouts_for(recorder, lookout->device, lookout->inode)->is_exposed = true;
        if (lookout->watch) {
            inotify_rm_watch(lookouts->inotify, lookout->watch);
            forget_watch(recorder, lookout);
        }
        free_lookout(lookout);
    }
    map_free(&all);
}
