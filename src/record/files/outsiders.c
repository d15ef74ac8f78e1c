#include "record/files/outsiders.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/shelf.h"
#include "engine/shortcut.h"
#include "record/events/draft.h"
#include "record/files/strangers.h"
#include "tracee/layout.h"
#include "tracee/procfs.h"

/* A short recording should not use up a user's inotify instances for files that nobody writes in
 * place. */
enum { SYSTEM_FILES_WAIT_NS = 500000000 };
enum { SPARE_WATCHES = 256 };
enum { OF_WRITES = IN_MODIFY | IN_CLOSE_WRITE, OF_OPENINGS = IN_OPEN | IN_CLOSE_NOWRITE };

/* A file that is or was mapped, or has changed hands. */
struct lookout {
    dev_t device;
    ino_t inode;
    int watch;         /* inotify's number for it, or 0. */
    uint32_t interest; /* In inotify's bits, as are the next. */
    uint32_t news;     /* That is yet to be judged. */
    bool is_late;      /* A thread that has it in view may have run since. */
    bool is_exposed;   /* A stranger may store to it at any time. */
    bool was_surveyed;
    bool has_changed; /* Its objects are still to follow. */
};

struct outsiders {
    int inotify;                   /* Or -1. */
    struct map by_inode, by_watch; /* The first owns them. */
    VEC(struct lookout *) pending; /* Those with news, or that have changed. */
    uint64_t last_stop_ns;         /* At which news was read. */
    bool has_judged_stop;
    ino_t ipc_namespace;
    bool has_segments, watches_system_files, has_failed;
};

void outsiders_start(struct recorder *recorder) {
    struct stat namespace = {0};
    stat("/proc/self/ns/ipc", &namespace);
    recorder->outsiders =
        alloc_copy(&(struct outsiders){.inotify = -1, .ipc_namespace = namespace.st_ino},
                   sizeof(struct outsiders));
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

void outsiders_finish(struct recorder *recorder) {
    struct outsiders *outsiders = recorder->outsiders;
    if (!outsiders)
        return;
    for (size_t i = 0; i < outsiders->by_inode.capacity; i++)
        free((void *)outsiders->by_inode.slots[i].value);
    map_free(&outsiders->by_inode);
    map_free(&outsiders->by_watch);
    vec_free(&outsiders->pending);
    if (outsiders->inotify >= 0)
        close_without_waiting(outsiders->inotify);
    free(outsiders);
}

static uint64_t key_of(dev_t device, ino_t inode) {
    return inode ^ device * 0x9e3779b97f4a7c15;
}

static struct lookout *lookout_for(struct outsiders *outsiders, dev_t device, ino_t inode) {
    struct lookout *lookout = map_get_pointer(&outsiders->by_inode, key_of(device, inode));
    if (!lookout) {
        lookout = alloc_copy(&(struct lookout){.device = device, .inode = inode}, sizeof *lookout);
        map_put_pointer(&outsiders->by_inode, key_of(device, inode), lookout);
    }
    return lookout;
}

static bool is_of(const struct file_object *file, const struct lookout *lookout) {
    return file->inode == lookout->inode && file->device == lookout->device;
}

static void make_pending(struct outsiders *outsiders, struct lookout *lookout) {
    vec_each (known, &outsiders->pending)
        if (*known == lookout)
            return;
    vec_push(&outsiders->pending, lookout);
}

static void expose(struct recorder *recorder, struct object *object) {
    DEBUG_LOG("%s is shared with the outside", object->name);
    object->is_outside = recorder->has_outside_memory = true;
}

static bool has_in_view(const struct thread *thread, const struct object *object, int protection) {
    vec_each (view, &thread->task->space->mappings)
        if (view->object == object && (view->protection & protection))
            return true;
    return false;
}

static void give_up(struct recorder *recorder, const struct object *object, const char *deed) {
    AUTO_FREE char *cause = alloc_printf(
        "a process outside the recording %s %s while the program was using it", deed, object->name);
    draft_cut_trace_short(recorder, cause);
}

/* ---- Watching files ---- */

static void add_news(struct outsiders *outsiders, struct lookout *lookout, uint32_t news) {
    lookout->news |= news & lookout->interest;
    make_pending(outsiders, lookout);
}

static void take_event(struct recorder *recorder, const struct inotify_event *event) {
    struct outsiders *outsiders = recorder->outsiders;
    struct lookout *lookout = map_get_pointer(&outsiders->by_watch, event->wd);
    if (event->mask & IN_Q_OVERFLOW) {
        vec_each (file, &recorder->objects)
            add_news(outsiders, lookout_for(outsiders, (*file)->device, (*file)->inode),
                     IN_OPEN | IN_CLOSE_WRITE);
    } else if (lookout && (event->mask & IN_IGNORED)) { /* Another file may get its inode. */
        map_remove(&outsiders->by_watch, event->wd);
        if (lookout->watch == event->wd)
            *lookout = (struct lookout){.device = lookout->device, .inode = lookout->inode};
    } else if (lookout) {
        add_news(outsiders, lookout, event->mask);
    }
}

static void read_news(struct recorder *recorder) {
    struct inotify_event events[64]; /* Those of files have no names. */
    int inotify = recorder->outsiders->inotify;
    for (ssize_t got = sizeof events; inotify >= 0 && got == sizeof events;) {
        got = read(inotify, events, sizeof events);
        for (ssize_t i = 0; i < got / (ssize_t)sizeof *events; i++)
            take_event(recorder, &events[i]);
    }
}

static void watch(struct recorder *recorder, struct lookout *lookout, int fd, uint32_t interest) {
    struct outsiders *outsiders = recorder->outsiders;
    if (!(interest & ~lookout->interest))
        return;
    if (outsiders->inotify < 0)
        outsiders->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    AUTO_FREE char *path = alloc_printf("/proc/self/fd/%d", fd);
    int number = outsiders->inotify < 0
                     ? -1
                     : inotify_add_watch(outsiders->inotify, path, interest | IN_MASK_ADD);
    if (number < 0) {
        if (!outsiders->has_failed && errno != EACCES)
            log_message("warning: cannot watch mapped files (inotify: %s); replay diverges if a "
                        "process outside the recording changes one",
                        strerror(errno));
        outsiders->has_failed |= errno != EACCES;
        return;
    }
    lookout->watch = number;
    lookout->interest |= interest;
    map_put_pointer(&outsiders->by_watch, number, lookout);
    if (interest & IN_OPEN) {
        shortcut_stop_openings(recorder->engine, lookout->inode);
        shortcut_stop_call(recorder->engine, SYS_utimensat);
    }
}

static bool is_system_file(const char *name) {
    static const char *const folders[] = {"/usr/bin/", "/usr/sbin/", "/usr/lib", "/usr/share/",
                                          "/bin/",     "/sbin/",     "/lib",     "/etc/"};
    for (size_t i = 0; i < ARRAY_LENGTH(folders); i++)
        if (strncmp(name, folders[i], strlen(folders[i])) == 0)
            return true;
    return false;
}

/* Returns a descriptor if the file is still to be had, and else -1. */
static int reopen(const struct file_object *file, int flags, struct stat *status) {
    int fd = file->shelved >= 0 ? shelf_open(file->shelved, O_RDONLY)
                                : open(file->object.name, flags | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0 && fstat(fd, status) == 0 && status->st_dev == file->device &&
        status->st_ino == file->inode)
        return fd;
    release_descriptor(&fd);
    return -1;
}

static bool has_same_time(const struct file_object *file, const struct stat *status) {
    return memcmp(&file->changed, &status->st_ctim, sizeof file->changed) == 0;
}

static void watch_system_files(struct recorder *recorder) {
    struct outsiders *outsiders = recorder->outsiders;
    outsiders->watches_system_files = true;
    vec_each (file, &recorder->objects) {
        struct stat status;
        if ((*file)->object.is_mutable || !is_system_file((*file)->object.name))
            continue;
        AUTO_CLOSE int fd = reopen(*file, O_PATH, &status);
        if (fd < 0)
            continue;
        struct lookout *lookout = lookout_for(outsiders, (*file)->device, (*file)->inode);
        watch(recorder, lookout, fd, OF_WRITES);
        if (!has_same_time(*file, &status)) {
            add_news(outsiders, lookout, IN_MODIFY);
            lookout->is_late = true;
        }
    }
}

void outsiders_excuse(struct recorder *recorder, dev_t device, ino_t inode) {
    struct lookout *lookout =
        recorder->writer ? map_get_pointer(&recorder->outsiders->by_inode, key_of(device, inode))
                         : NULL;
    if (!lookout || !lookout->watch)
        return;
    read_news(recorder);
    lookout->news = 0;
    lookout->is_late = false;
}

/* ---- New mappings ---- */

void outsiders_adopt(struct recorder *recorder, struct file_object *file) {
    struct lookout *lookout = recorder->writer ? map_get_pointer(&recorder->outsiders->by_inode,
                                                                 key_of(file->device, file->inode))
                                               : NULL;
    if (lookout && lookout->is_exposed)
        make_pending(recorder->outsiders, lookout);
}

/* How long ago, which is negative for the future. */
static int64_t age_ns(struct timespec time) {
    return (int64_t)(clock_read_ns(CLOCK_REALTIME) - (time.tv_sec * 1000000000ULL + time.tv_nsec));
}

/* Strangers get such a file only if it changes hands. */
static bool is_new_and_nameless(const struct recorder *recorder, int fd) {
    struct statx file;
    return statx(fd, "", AT_EMPTY_PATH, STATX_NLINK | STATX_BTIME, &file) == 0 && !file.stx_nlink &&
           (file.stx_mask & STATX_BTIME) &&
           age_ns((struct timespec){file.stx_btime.tv_sec, file.stx_btime.tv_nsec}) <
               (int64_t)(clock_now_ns() - recorder->start_ns);
}

void outsiders_check_file(struct thread *thread, struct object *object, int fd, bool is_shared) {
    struct recorder *recorder = thread->recorder;
    struct outsiders *outsiders = recorder->outsiders;
    struct stat status;
    if (!recorder->writer || thread->call.fetch || fstat(fd, &status) != 0)
        return;
    bool is_system = !object->is_mutable && is_system_file(object->name);
    if (is_system && !outsiders->watches_system_files)
        return;
    struct lookout *lookout =
        map_get_pointer(&outsiders->by_inode, key_of(status.st_dev, status.st_ino));
    if (!lookout && is_new_and_nameless(recorder, fd))
        return;
    lookout = lookout_for(outsiders, status.st_dev, status.st_ino);
    is_shared &= !is_system;
    if (!is_system)
        shortcut_avoid_fifos(recorder->engine);
    watch(recorder, lookout, fd, OF_WRITES | (is_shared ? OF_OPENINGS : 0));
    if (!is_shared)
        return;
    bool is_at_rest =
        !object->is_mutable && age_ns(status.st_mtim) > (int64_t)clock_read_ns(CLOCK_BOOTTIME);
    if (!lookout->is_exposed && !lookout->was_surveyed && !is_at_rest &&
        strangers_may_have(recorder, status.st_ino)) {
        lookout->was_surveyed = true;
        lookout->is_exposed =
            strangers_grip(recorder, status.st_dev, status.st_ino) >= GRIP_CAN_WRITE;
    }
    if (lookout->is_exposed)
        make_pending(outsiders, lookout);
}

bool outsiders_share_namespace(const struct recorder *recorder, const struct file_object *segment) {
    return segment->namespace == recorder->outsiders->ipc_namespace;
}

/* Nothing tells us when a segment is attached, and its id may go over a socket as any number. */
void outsiders_check_segment(struct thread *thread, struct object *object,
                             const struct shmid_ds *status) {
    struct recorder *recorder = thread->recorder;
    const struct file_object *segment = (struct file_object *)object;
    if (!recorder->writer || object->is_outside)
        return;
    recorder->outsiders->has_segments = true;
    shortcut_avoid_fifos(recorder->engine);
    struct shmid_ds ours; /* It numbers processes as we do. */
    bool is_foreign = outsiders_share_namespace(recorder, segment) &&
                      shmctl((int)segment->inode, IPC_STAT, &ours) == 0 &&
                      strangers_include(recorder, ours.shm_cpid);
    bool is_first_view = object->views == 1;
    if (is_foreign || (is_first_view && status->shm_nattch > 1) || strangers_are_connected(thread))
        expose(recorder, object);
}

/* ---- Descriptors that change hands ---- */

static void expose_passed_files(struct thread *thread, tracee_address message) {
    enum { MOST_CONTROL_BYTES = 1 << 16 };
    struct outsiders *outsiders = thread->recorder->outsiders;
    struct msghdr header;
    if (!call_read(thread, message, &header, sizeof header) || !header.msg_controllen ||
        header.msg_controllen > MOST_CONTROL_BYTES)
        return;
    AUTO_FREE void *control = alloc_zeroed(header.msg_controllen);
    if (!call_read(thread, (uintptr_t)header.msg_control, control, header.msg_controllen))
        return;
    header.msg_control = control;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&header); part; part = CMSG_NXTHDR(&header, part)) {
        size_t size = MIN(part->cmsg_len, header.msg_controllen - ((char *)part - (char *)control));
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS ||
            !strangers_are_behind(thread, (int)thread->call.made.arguments[0], true))
            continue;
        for (size_t i = 0; CMSG_LEN((i + 1) * sizeof(int)) <= size; i++) {
            struct stat file;
            if (!procfs_stat_descriptor(thread->task->tid, ((int *)CMSG_DATA(part))[i], &file) ||
                !S_ISREG(file.st_mode))
                continue;
            struct lookout *lookout = lookout_for(outsiders, file.st_dev, file.st_ino);
            lookout->is_exposed = true;
            make_pending(outsiders, lookout);
        }
    }
}

static void expose_all_passed_files(struct thread *thread, uint64_t messages) {
    for (uint64_t i = 0; i < MIN(messages, IOV_MAX); i++)
        expose_passed_files(thread, thread->call.made.arguments[1] + i * sizeof(struct mmsghdr));
}

void outsiders_note_call(struct thread *thread) {
    const struct syscall_call *call = &thread->call.made;
    if (thread->recorder->writer && (call->number == SYS_sendmsg || call->number == SYS_sendmmsg))
        expose_all_passed_files(thread,
                                call->number == SYS_sendmsg ? 1 : (uint32_t)call->arguments[2]);
}

void outsiders_follow_call(struct thread *thread) {
    struct recorder *recorder = thread->recorder;
    const struct syscall_call *call = &thread->call.made;
    const struct syscall_row *row = thread->call.plan.row;
    if (!recorder->writer || !row || call_failed(thread))
        return;
    if (call->number == SYS_recvmsg || call->number == SYS_recvmmsg)
        expose_all_passed_files(thread, call->number == SYS_recvmsg ? 1 : call->result);
    struct stat file;
    if (row->hook == HOOK_OPEN && recorder->outsiders->inotify >= 0 &&
        procfs_stat_descriptor(thread->task->tid, (int)call->result, &file))
        outsiders_excuse(recorder, file.st_dev, file.st_ino);
    /* inotify takes these for writes, and they do not say to which file. */
    if (call->number == SYS_utimensat ||
        (call->number == SYS_madvise && call->arguments[2] == MADV_REMOVE)) {
        read_news(recorder);
        vec_each (lookout, &recorder->outsiders->pending)
            (*lookout)->news &= ~IN_MODIFY;
    }
    if (call->number == SYS_connect && recorder->outsiders->has_segments &&
        strangers_are_behind(thread, (int)call->arguments[0], false))
        vec_each (view, &thread->task->space->mappings)
            if (view->object && ((struct file_object *)view->object)->device == SEGMENT_DEVICE)
                expose(recorder, view->object);
}

/* ---- Verdicts ---- */

/* Returns a segment that a stranger was the last to attach or detach, or NULL. */
static struct object *find_visited_segment(const struct recorder *recorder) {
    if (!recorder->outsiders->has_segments)
        return NULL;
    vec_each (each, &recorder->objects) {
        struct file_object *segment = *each;
        struct shmid_ds status;
        if (segment->device == SEGMENT_DEVICE && segment->object.views &&
            !segment->object.is_outside && outsiders_share_namespace(recorder, segment) &&
            shmctl((int)segment->inode, IPC_STAT, &status) == 0 &&
            strangers_include(recorder, status.shm_lpid))
            return &segment->object;
    }
    return NULL;
}

/* Whether a fixed object's bytes are still the start of its file. */
static bool is_intact(const struct recorder *recorder, const struct file_object *file, int fd) {
    struct tracefmt_reader *reader;
    struct tracefmt_error error;
    if (tracefmt_reader_open(recorder->options->trace_path, &reader, &error) < 0)
        return false;
    AUTO_CLOSE int stored = tracefmt_reader_open_file(reader, file->object.content, &error);
    tracefmt_reader_close(reader);
    uint8_t old[PAGE_BYTES], new[PAGE_BYTES];
    for (uint64_t at = 0; at < file->object.size; at += PAGE_BYTES) {
        ssize_t size = MIN(file->object.size - at, PAGE_BYTES);
        if (pread(stored, old, size, (off_t)at) != size ||
            pread(fd, new, size, (off_t)at) != size || memcmp(old, new, size) != 0)
            return false;
    }
    return true;
}

enum change { CHANGE_NONE, CHANGE_GROWTH, CHANGE_ANY };

/* How the file differs from the object. `was_written` is what inotify suggests. */
static enum change find_change(const struct recorder *recorder, const struct file_object *file,
                               bool was_written) {
    struct stat status;
    AUTO_CLOSE int fd = file->object.is_mutable ? -1 : reopen(file, O_RDONLY, &status);
    if (fd < 0)
        return was_written ? CHANGE_ANY : CHANGE_NONE;
    if (!was_written && has_same_time(file, &status))
        return CHANGE_NONE;
    if (!is_intact(recorder, file, fd))
        return CHANGE_ANY;
    return (uint64_t)status.st_size > file->object.size ? CHANGE_GROWTH : CHANGE_NONE;
}

/* If the thread may run on before any guard is up, the news is kept, to be judged again. */
static void judge(struct recorder *recorder, struct lookout *lookout, bool runs_on) {
    enum grip grip = GRIP_NONE;
    bool is_opened = (lookout->news & IN_OPEN) && !lookout->is_exposed;
    if (is_opened) {
        grip = strangers_grip(recorder, lookout->device, lookout->inode);
        read_news(recorder);
    }
    uint32_t news = lookout->news;
    bool has_left = is_opened && (news & IN_CLOSE_WRITE);
    bool is_hidden = is_opened && grip == GRIP_NONE && !(news & IN_CLOSE);
    bool was_written = (news & IN_MODIFY) || has_left || grip == GRIP_CAN_STORE;
    bool is_exposed = has_left || is_hidden || grip >= GRIP_CAN_WRITE;
    vec_each (file, &recorder->objects) {
        const struct object *object = &(*file)->object;
        if (!is_of(*file, lookout) || object->is_outside ||
            !(was_written || (news & IN_CLOSE_WRITE)))
            continue;
        if (!object->views && was_written)
            objects_outdate(recorder, *file);
        enum change change =
            object->views ? find_change(recorder, *file, was_written) : CHANGE_NONE;
        lookout->has_changed |= change != CHANGE_NONE;
        if (change == CHANGE_ANY && lookout->is_late)
            give_up(recorder, object, news & IN_MODIFY ? "changed" : "mapped");
    }
    if (runs_on && (is_exposed || lookout->has_changed))
        return;
    lookout->is_exposed |= is_exposed;
    lookout->news = 0;
    lookout->is_late = false;
}

/* What a call has done to a file is excused only at its return. */
static bool awaits_excuse(const struct recorder *recorder) {
    vec_each (thread, &recorder->threads)
        if ((call_is(*thread, HOOK_OPEN) || call_is(*thread, HOOK_TRANSFER) ||
             ((*thread)->state == THREAD_IN_CALL && (*thread)->call.exclusive)) &&
            procfs_state((*thread)->task->tid) != 'S')
            return true;
    return false;
}

static void judge_all(struct recorder *recorder, bool runs_on) {
    struct outsiders *outsiders = recorder->outsiders;
    for (size_t i = 0; recorder->writer && i < outsiders->pending.count; i++)
        if (outsiders->pending.items[i]->news && !awaits_excuse(recorder))
            judge(recorder, outsiders->pending.items[i], runs_on);
}

bool outsiders_await_review(const struct recorder *recorder) {
    if (!recorder->writer)
        return false;
    vec_each (lookout, &recorder->outsiders->pending)
        if ((*lookout)->news || (*lookout)->has_changed || (*lookout)->is_exposed)
            return true;
    return false;
}

bool outsiders_have_news(struct recorder *recorder) {
    int bytes = 0;
    if (recorder->writer && recorder->outsiders->inotify >= 0)
        ioctl(recorder->outsiders->inotify, FIONREAD, &bytes);
    return bytes > 0 || outsiders_await_review(recorder);
}

static void note_late_news(struct thread *thread) {
    struct recorder *recorder = thread->recorder;
    struct outsiders *outsiders = recorder->outsiders;
    for (struct object *segment; (segment = find_visited_segment(recorder));) {
        if (has_in_view(thread, segment, ~0))
            give_up(recorder, segment, "attached");
        expose(recorder, segment);
    }
    read_news(recorder);
    vec_each (lookout, &outsiders->pending)
        vec_each (file, &recorder->objects)
            (*lookout)->is_late |= (*lookout)->news && is_of(*file, *lookout) &&
                                   has_in_view(thread, &(*file)->object, ~0);
}

/* One stop brings it here for each buffered event, and then for the stop itself. */
void outsiders_follow_run(struct thread *thread, bool may_have_opened, bool runs_on) {
    struct outsiders *outsiders = thread->recorder->outsiders;
    if (!thread->recorder->writer)
        return;
    if (outsiders->last_stop_ns != thread->task->reported_ns) {
        outsiders->last_stop_ns = thread->task->reported_ns;
        outsiders->has_judged_stop = false;
        note_late_news(thread);
    }
    if (!may_have_opened && !outsiders->has_judged_stop)
        judge_all(thread->recorder, runs_on);
    outsiders->has_judged_stop |= !may_have_opened;
}

struct use {
    bool is_shared, is_code;
};

static struct use use_of(const struct recorder *recorder, const struct object *object) {
    struct use use = {0};
    vec_each (thread, &recorder->threads)
        vec_each (view, &(*thread)->task->space->mappings) {
            use.is_shared |= view->object == object && view->shared;
            use.is_code |= view->object == object && (view->protection & PROT_EXEC);
        }
    return use;
}

/* Guards need a mutable object, and code a true copy. */
static int follow_file(struct thread *thread, const struct lookout *lookout,
                       struct file_object *file) {
    struct recorder *recorder = thread->recorder;
    struct object *object = &file->object;
    struct use use = use_of(recorder, object);
    if (!lookout->has_changed && !use.is_shared)
        return 0;
    if (use.is_code ? lookout->has_changed : !object->is_mutable) {
        struct stat status;
        AUTO_CLOSE int fd = reopen(file, O_RDONLY, &status);
        if (fd < 0) {
            give_up(recorder, object, "could write to");
            return 0;
        }
        draft_begin(thread, TRACEFMT_EVENT_PREEMPTION, TRACEFMT_REACH_NOWHERE);
        TRY(objects_renew(recorder, file, fd, &object));
        TRY(draft_commit(recorder));
    }
    if (!use.is_code || use.is_shared)
        expose(recorder, object);
    return 0;
}

static int follow(struct thread *thread, struct lookout *lookout) {
    struct recorder *recorder = thread->recorder;
    VEC(uint64_t) ids = {0};
    vec_each (file, &recorder->objects)
        if (is_of(*file, lookout) && !(*file)->object.is_outside)
            vec_push(&ids, (*file)->object.id);
    int status = 0;
    vec_each (id, &ids) {
        struct object *object = objects_find(recorder, *id);
        if (status == 0 && object && object->views)
            status = follow_file(thread, lookout, (struct file_object *)object);
    }
    vec_free(&ids);
    lookout->has_changed = false;
    return status;
}

/* A user has only so many watches. */
static void drop_idle_lookouts(struct recorder *recorder) {
    struct outsiders *outsiders = recorder->outsiders;
    struct map all = outsiders->by_inode;
    outsiders->by_inode = (struct map){0};
    vec_each (file, &recorder->objects) {
        uint64_t key = key_of((*file)->device, (*file)->inode);
        if (map_get(&all, key))
            map_put(&outsiders->by_inode, key, map_get(&all, key));
    }
    for (size_t i = 0; i < all.capacity; i++) {
        struct lookout *lookout = (void *)all.slots[i].value;
        if (!lookout || map_get(&outsiders->by_inode, all.slots[i].key))
            continue;
        if (lookout->watch) {
            inotify_rm_watch(outsiders->inotify, lookout->watch);
            map_remove(&outsiders->by_watch, lookout->watch);
        }
        if (lookout->is_exposed)
            lookout_for(outsiders, lookout->device, lookout->inode)->is_exposed = true;
        free(lookout);
    }
    map_free(&all);
}

int outsiders_review(struct thread *thread) {
    struct recorder *recorder = thread->recorder;
    struct outsiders *outsiders = recorder->outsiders;
    if (!recorder->writer)
        return 0;
    if (!outsiders->watches_system_files &&
        clock_now_ns() - recorder->start_ns > SYSTEM_FILES_WAIT_NS)
        watch_system_files(recorder);
    for (struct object *segment; (segment = find_visited_segment(recorder));)
        expose(recorder, segment);
    read_news(recorder);
    judge_all(recorder, false);
    for (size_t i = outsiders->pending.count; recorder->writer && i-- > 0;) {
        struct lookout *lookout = outsiders->pending.items[i];
        if (lookout->has_changed || lookout->is_exposed)
            TRY(follow(thread, lookout));
        if (!lookout->news)
            vec_remove(&outsiders->pending, i, 1);
    }
    if (outsiders->by_watch.count > 2 * recorder->objects.count + SPARE_WATCHES &&
        !outsiders->pending.count)
        drop_idle_lookouts(recorder);
    return 0;
}
