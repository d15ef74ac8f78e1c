#include "record/files/objects.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/shelf.h"
#include "base/trace_error.h"
#include "engine/shortcut.h"
#include "record/events/draft.h"
#include "record/files/excuses.h"
#include "record/files/outsiders.h"
#include "record/files/views.h"
#include "tracee/layout.h"
#include "tracee/procfs.h"

/* Files that are out of view are kept for their next mapping: this many fixed ones,
 * and fewer mutable ones, which replay holds in memory. */
enum { MOST_KEPT = 256, MOST_DORMANT = 8 };
enum { CHUNK = 1 << 16 };

uint64_t objects_stable_address(const struct space *space, int fd, uint64_t length) {
    uint8_t head[PAGE_BYTES]; /* It holds the build id, or at least the layout. */
    ssize_t got = pread(fd, head, sizeof head, 0);
    if (got < SELFMAG || memcmp(head, ELFMAG, SELFMAG) != 0 || length > ZONE_STRIDE - UNIT_ROOM)
        return 0;
    uint64_t first = XXH3_64bits(head, got);
    for (uint64_t i = 0; i < ZONE_MODULE_SLOTS; i++) {
        uint64_t slot = zone_slot_start((first + i) % ZONE_MODULE_SLOTS);
        if (space_is_free(space, slot, slot + ZONE_STRIDE))
            return slot + UNIT_ROOM;
    }
    return 0;
}

static void follow_size(struct recorder *recorder, struct file_object *file, uint64_t size) {
    if (size == file->object.size)
        return;
    file->object.size = size;
    DRAFT(recorder, OBJECT_RESIZE, .change = {.object = file->object.id, .offset = size});
}

static int keep_open(struct recorder *recorder, struct file_object *file, int fd,
                     const char *name) {
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return error_from_errno("cannot keep %s open", name);
    file->shelved = shelf_put(copy, O_RDONLY);
    if (shelf_reopens(file->shelved))
        excuses_note_opening(recorder, fd);
    return 0;
}

static int open_shelved(struct recorder *recorder, const struct file_object *file) {
    int fd = shelf_open(file->shelved, O_RDONLY);
    return shelf_reopens(file->shelved) ? excuses_note_opening(recorder, fd) : fd;
}

static void withdraw(struct recorder *recorder, const struct file_object *file) {
    shortcut_know_file(recorder->engine,
                       &(struct known_file){.device = file->device, .inode = file->inode});
}

/* Lets the engine map the fixed object by itself from now on. */
static void publish(struct recorder *recorder, const struct file_object *file, int fd) {
    if (!file->object.is_mutable)
        shortcut_know_file(recorder->engine,
                           &(struct known_file){file->device, file->inode, file->object.size,
                                                file->changed, file->object.id,
                                                objects_stable_address(&(struct space){0}, fd, 0)});
}

static void free_object(struct file_object *file) {
    shelf_drop(&file->shelved);
    free(file->object.name);
    free(file);
}

static uint64_t key_of(dev_t device, ino_t inode) {
    return inode ^ device * 0x9e3779b97f4a7c15;
}

struct file_object *objects_next_of(const struct recorder *recorder, dev_t device, ino_t inode,
                                    const struct file_object *previous) {
    struct file_object *file =
        previous ? previous->next
                 : map_get_pointer(&recorder->objects_by_file, key_of(device, inode));
    while (file && (file->device != device || file->inode != inode))
        file = file->next;
    return file;
}

/* Puts `new` where `old` is among the objects of the file. NULL is their end. */
static void relink(struct recorder *recorder, const struct file_object *file,
                   const struct file_object *old, struct file_object *new) {
    if (file->object.is_device)
        return;
    uint64_t key = key_of(file->device, file->inode);
    struct file_object *first = map_get_pointer(&recorder->objects_by_file, key), **link = &first;
    while (*link != old)
        link = &(*link)->next;
    *link = new;
    if (first)
        map_put_pointer(&recorder->objects_by_file, key, first);
    else
        map_remove(&recorder->objects_by_file, key);
}

static void drop(struct recorder *recorder, struct file_object *file) {
    DRAFT(recorder, OBJECT_DROP, .change.object = file->object.id);
    struct file_object *last = recorder->objects.items[--recorder->objects.count];
    recorder->objects.items[last->index = file->index] = last;
    map_remove(&recorder->objects_by_id, file->object.id);
    relink(recorder, file, file, file->next);
    shortcut_mark_file(recorder->engine, file->device, file->inode, -MARK_GUARDED);
    withdraw(recorder, file);
    free_object(file);
}

/* Nobody follows a mutable file that is out of view, so it stays good only if it is dormant. */
void objects_drop_unused(struct recorder *recorder) {
    struct object **listed = recorder->unviewed.objects.items;
    bool is_alone = lane_is_alone(recorder->draft.thread->lane);
    size_t dormant = 0, fixed = 0, first_kept = recorder->unviewed.objects.count;
    for (size_t i = first_kept; i-- > 0;) {
        struct file_object *file = (struct file_object *)listed[i];
        if (file->object.views)
            file->object.is_listed = false;
        else if ((!file->object.is_mutable && !is_alone) || /* See objects_may_be_seen_elsewhere. */
                 (!file->outdated &&
                  (file->object.is_mutable ? file->dormant && ++dormant <= MOST_DORMANT
                                           : ++fixed <= MOST_KEPT)))
            listed[--first_kept] = &file->object;
        else
            drop(recorder, file);
    }
    if (first_kept)
        vec_remove(&recorder->unviewed.objects, 0, first_kept);
}

void objects_set_aside_unused(struct recorder *recorder) {
    vec_each (entry, &recorder->objects) {
        struct file_object *file = *entry;
        if (!(file->is_set_aside = !file->object.views))
            continue;
        file->outdated |= file->object.is_mutable;
        withdraw(recorder, file);
    }
}

void objects_forget(struct object *object) {
    ((struct file_object *)object)->outdated = true;
}

static void let_rest(struct thread *thread, struct file_object *file) {
    struct stat status;
    /* The call may be long past, and the file changed since. Later ones must be seen in time. */
    if (thread->call.phase == CALL_BUFFERED) {
        shortcut_stop_call(thread->recorder->engine, SYS_munmap);
    } else if (shelf_stat(file->shelved, &status) == 0) {
        file->dormant = true;
        file->changed = status.st_ctim;
    }
    shelf_drop(&file->shelved);
}

void objects_unmap(struct thread *thread, uint64_t address, uint64_t length) {
    VEC(struct file_object *) viewed = {0};
    space_each_in (view, thread->task->space, address, address + length)
        if (view->object)
            vec_push(&viewed, (struct file_object *)view->object);
    DRAFT(thread->recorder, UNMAP, .range = {.address = address, .length = length});
    vec_each (file, &viewed)
        if ((*file)->shelved >= 0 && !(*file)->object.views)
            let_rest(thread, *file);
    vec_free(&viewed);
}

static struct file_object *find_file(const struct recorder *recorder, dev_t device, ino_t inode,
                                     bool is_mutable) {
    objects_each_of (file, recorder, device, inode)
        if (!file->outdated && file->object.is_mutable == is_mutable)
            return file;
    return NULL;
}

static struct object *declare(struct recorder *recorder, struct file_object file,
                              const char *name) {
    struct object *object = &file.object;
    object->id = ++recorder->last_object_id;
    object->name = alloc_printf("%s", name);
    DRAFT(recorder, OBJECT,
          .object = {object->id, object->size, object->is_mutable ? TRACEFMT_OBJECT_MUTABLE : 0,
                     object->content},
          .data = name, .size = strlen(name));
    struct file_object *kept = alloc_copy(&file, sizeof file);
    kept->index = recorder->objects.count;
    vec_push(&recorder->objects, kept);
    map_put_pointer(&recorder->objects_by_id, object->id, kept);
    relink(recorder, kept, NULL, kept);
    kept->object.unviewed = &recorder->unviewed;
    object_note_views(&kept->object);
    shortcut_mark_file(recorder->engine, file.device, file.inode, MARK_GUARDED);
    return &kept->object;
}

bool objects_time_matches(const struct file_object *file, const struct stat *status) {
    return memcmp(&file->changed, &status->st_ctim, sizeof file->changed) == 0;
}

/* Returns the object for the file, unless that has changed while nobody followed it. */
static struct file_object *find_current(const struct recorder *recorder, const struct stat *status,
                                        bool is_mutable) {
    struct file_object *file = find_file(recorder, status->st_dev, status->st_ino, is_mutable);
    if (!file || (is_mutable && !file->dormant))
        return file;
    file->outdated =
        !objects_time_matches(file, status) || file->object.size != (uint64_t)status->st_size;
    return file->outdated ? NULL : file;
}

static void replace_fixed(struct recorder *recorder, const struct stat *status,
                          struct object *object) {
    objects_each_of (file, recorder, status->st_dev, status->st_ino) {
        if (file->object.is_mutable)
            continue;
        objects_outdate(recorder, file);
        views_rebind(recorder, &file->object, object);
    }
}

/* Translations are cached by content, so this must differ whenever the bytes may. File times are
 * coarse: a file that has just changed can change again under the same time, and gets a name that
 * is never used twice. */
static struct tracefmt_content name_without_reading(const struct stat *status) {
    enum { COARSEST_FILE_TIME_SECONDS = 2 };
    bool is_settled = time(NULL) - status->st_ctim.tv_sec > COARSEST_FILE_TIME_SECONDS;
    const uint64_t identity[] = {
        status->st_dev,          status->st_ino,
        status->st_size,         status->st_ctim.tv_sec,
        status->st_ctim.tv_nsec, is_settled ? 0 : clock_read_ns(CLOCK_REALTIME)};
    XXH128_hash_t hash = XXH3_128bits(identity, sizeof identity);
    return (struct tracefmt_content){hash.low64, hash.high64};
}

/* Another family's object would tie the two, though they never share it. An exec starts a new one.
 */
static bool is_of_drafting_family(const struct recorder *recorder, const struct file_object *file) {
    const struct thread *thread = recorder->draft.thread;
    const struct outline_space *space = thread_traced_space(thread);
    const struct outline_object *known = images_object(&recorder->outline.images, file->object.id);
    return !space || !known || (known->family == space->family && !call_is(thread, HOOK_EXEC));
}

static bool is_in_view(const struct recorder *recorder, const struct stat *status) {
    objects_each_of (file, recorder, status->st_dev, status->st_ino)
        if (file->object.views)
            return true;
    return false;
}

int objects_for_file(struct recorder *recorder, int fd, const char *name, bool is_mutable,
                     struct object **object) {
    struct stat status;
    if (fstat(fd, &status) != 0)
        return error_from_errno("cannot examine %s", name);
    objects_drop_unused(recorder);
    if (!is_in_view(recorder, &status)) /* Earlier writes will be in the object. */
        excuses_note_write(recorder, status.st_dev, status.st_ino);
    struct file_object *known = find_current(recorder, &status, true);
    if (known && known->dormant && !is_of_drafting_family(recorder, known)) {
        known->outdated = true;
        known = NULL;
    }
    if (!known && !is_mutable)
        known = find_current(recorder, &status, false);
    if (known && known->dormant) {
        TRY(keep_open(recorder, known, fd, name));
        known->dormant = false;
    }
    if (known) {
        known->is_set_aside = false;
        follow_size(recorder, known, status.st_size);
        publish(recorder, known, fd);
        *object = &known->object;
        return 0;
    }
    struct file_object file = {
        .object = {.size = status.st_size, .is_mutable = is_mutable},
        .device = status.st_dev,
        .inode = status.st_ino,
        .changed = status.st_ctim,
        .shelved = -1,
    };
    struct tracefmt_error error;
    if (recorder->writer && tracefmt_writer_add_file(recorder->writer, fd, status.st_size,
                                                     &file.object.content, &error) < 0)
        TRY(draft_defer(
            recorder, error_prepend(error_from_trace(&error), "cannot put %s in the trace", name)));
    if (!recorder->writer)
        file.object.content = name_without_reading(&status);
    if (is_mutable)
        TRY(keep_open(recorder, &file, fd, name));
    *object = declare(recorder, file, name);
    publish(recorder, (struct file_object *)*object, fd);
    outsiders_adopt(recorder, (struct file_object *)*object);
    if (is_mutable)
        replace_fixed(recorder, &status, *object);
    return 0;
}

struct object *objects_for_segment(struct recorder *recorder, struct segment_name name,
                                   uint64_t size, bool *is_new) {
    objects_drop_unused(recorder);
    struct file_object *known = NULL;
    objects_each_of (file, recorder, SEGMENT_DEVICE, name.id) {
        if (file->namespace != name.namespace)
            continue;
        file->outdated |= name.was_unattached;
        known = file->outdated ? known : file;
    }
    *is_new = !known;
    struct file_object segment = {
        .object = {.size = size, .is_mutable = true},
        .device = SEGMENT_DEVICE,
        .inode = name.id,
        .namespace = name.namespace,
        .shelved = -1,
    };
    return known ? &known->object : declare(recorder, segment, "[System V segment]");
}

struct object *objects_for_device(struct recorder *recorder, const char *name, uint64_t size) {
    objects_drop_unused(recorder);
    recorder->has_outside_memory = true;
    struct object device = {
        .size = size, .is_mutable = true, .is_outside = true, .is_device = true};
    return declare(recorder, (struct file_object){device, .outdated = true, .shelved = -1}, name);
}

void objects_expose(struct recorder *recorder, struct object *object) {
    DEBUG_LOG("%s is shared with the outside", object->name);
    object_make_outside(object);
    recorder->has_outside_memory = true;
}

int objects_reopen(struct recorder *recorder, const struct file_object *file, int flags,
                   struct stat *status) {
    int fd = file->shelved >= 0
                 ? open_shelved(recorder, file)
                 : excuses_note_opening(recorder,
                                        open(file->object.name, flags | O_NONBLOCK | O_CLOEXEC));
    if (fd >= 0 && fstat(fd, status) == 0 && status->st_dev == file->device &&
        status->st_ino == file->inode)
        return fd;
    release_descriptor(&fd);
    return -1;
}

void objects_outdate(struct recorder *recorder, struct file_object *file) {
    file->outdated = true;
    withdraw(recorder, file);
}

int objects_renew(struct recorder *recorder, struct file_object *file, int fd,
                  struct object **object) {
    bool was_mutable = file->object.is_mutable;
    objects_outdate(recorder, file);
    excuses_note_write(recorder, file->device, file->inode);
    TRY(objects_for_file(recorder, fd, file->object.name, true, object));
    if (was_mutable)
        views_rebind(recorder, &file->object, *object);
    return 0;
}

struct object *objects_find(const struct recorder *recorder, uint64_t id) {
    return map_get_pointer(&recorder->objects_by_id, id);
}

int objects_shelved(const struct object *object) {
    return ((const struct file_object *)object)->shelved;
}

bool objects_include(const struct recorder *recorder, const struct descriptor *file) {
    return objects_next_of(recorder, file->device, file->inode, NULL);
}

static bool may_be_seen_elsewhere(const struct lane *lane, const struct file_object *file) {
    return (!file->object.is_mutable && !file->outdated) ||
           lane_shares_object(lane, &file->object, false);
}

bool objects_may_be_seen_elsewhere(const struct lane *lane, const struct descriptor *descriptor) {
    objects_each_of (file, lane->recorder, descriptor->device, descriptor->inode)
        if (may_be_seen_elsewhere(lane, file))
            return true;
    return false;
}

bool objects_mapping_meets(const struct lane *lane, const struct stat *status, bool can_store) {
    objects_each_of (file, lane->recorder, status->st_dev, status->st_ino)
        if ((can_store || file->object.is_mutable || !objects_time_matches(file, status)) &&
            may_be_seen_elsewhere(lane, file))
            return true;
    return false;
}

bool objects_are_crowded(const struct recorder *recorder) {
    return recorder->unviewed.objects.count > 2 * MOST_KEPT;
}

void objects_share_opening(struct thread *thread, int fd, bool is_shared) {
    struct descriptor descriptor = call_descriptor(thread, fd);
    struct file_object *file =
        find_file(thread->recorder, descriptor.device, descriptor.inode, true);
    pid_t tid = thread->task->tid;
    if (!file || file->shelved < 0 || (procfs_descriptor_flags(tid, fd) & O_ACCMODE) == O_WRONLY)
        return;
    int opened = is_shared
                     ? procfs_take_descriptor(thread->process->id, fd)
                     : excuses_note_opening(thread->recorder,
                                            procfs_open(tid, O_RDONLY | O_NONBLOCK, "fd/%d", fd));
    if (opened >= 0) {
        shelf_drop(&file->shelved);
        file->shelved = shelf_put(opened, O_RDONLY);
    }
}

void objects_close_unused(struct recorder *recorder) {
    vec_each (object, &recorder->unviewed.objects)
        if (!(*object)->views)
            shelf_drop(&((struct file_object *)*object)->shelved);
}

static int copy_from_file(struct recorder *recorder, const struct file_object *file, int fd,
                          uint64_t offset, uint64_t end) {
    AUTO_FREE void *bytes = alloc_checked(malloc(CHUNK));
    if (offset < end)
        DRAFT(recorder, OBJECT_WRITE, .change = {.object = file->object.id, .offset = offset});
    for (ssize_t got = 1; offset < end && got > 0; offset += got) {
        got = TEMP_FAILURE_RETRY(pread(fd, bytes, MIN(end - offset, CHUNK), (off_t)offset));
        if (got < 0)
            return error_from_errno("cannot read %s", file->object.name);
        draft_extend(recorder, bytes, got);
    }
    return 0;
}

/* Holes cost nothing. */
static int copy_changes(struct recorder *recorder, struct file_object *file, uint64_t offset,
                        uint64_t length) {
    struct stat now;
    TRY(shelf_stat(file->shelved, &now));
    follow_size(recorder, file, now.st_size);
    uint64_t end = MIN(offset + length, file->object.size);
    AUTO_CLOSE int fd = open_shelved(recorder, file);
    TRY(fd);
    off_t position = lseek(fd, 0, SEEK_CUR); /* It may be the program's too. */
    int status = 0;
    while (status == 0 && offset < end) {
        off_t found = lseek(fd, (off_t)offset, SEEK_DATA);
        uint64_t data = found >= 0 ? MIN((uint64_t)found, end) : errno == ENXIO ? end : offset;
        if (data > offset)
            DRAFT(recorder, OBJECT_CLEAR, .change = {file->object.id, offset, data - offset});
        /* Looking for a hole can take as long as the file is. */
        found = end - data > CHUNK ? lseek(fd, (off_t)data, SEEK_HOLE) : -1;
        offset = found > (off_t)data ? MIN((uint64_t)found, end) : end;
        status = copy_from_file(recorder, file, fd, data, offset);
    }
    lseek(fd, position, SEEK_SET);
    return status;
}

/* The program has changed a mutable file. */
static int follow_change(struct recorder *recorder, struct file_object *file, uint64_t offset,
                         uint64_t length) {
    if (file->object.views && file->shelved >= 0)
        return copy_changes(recorder, file, offset, length);
    file->outdated = true;
    return 0;
}

bool objects_follow_stores(struct recorder *recorder, const struct object *object, uint64_t offset,
                           uint64_t length) {
    struct file_object *file = (struct file_object *)object;
    if (file->shelved >= 0)
        draft_fail(recorder, copy_changes(recorder, file, offset, length));
    return file->shelved >= 0;
}

/* `path` leads to the file, which has just been changed. */
static int outgrow_fixed(struct recorder *recorder, struct file_object *fixed, const char *path) {
    excuses_note_write(recorder, fixed->device, fixed->inode);
    objects_outdate(recorder, fixed);
    if (!fixed->object.views)
        return 0;
    AUTO_CLOSE int fd = excuses_note_opening(recorder, open(path, O_RDONLY | O_CLOEXEC));
    if (fd < 0)
        return error_from_errno("%s has changed while mapped, and cannot be read",
                                fixed->object.name);
    struct object *object;
    return objects_for_file(recorder, fd, fixed->object.name, true, &object);
}

int objects_follow_write(struct thread *thread, int fd, uint64_t offset, uint64_t length) {
    struct recorder *recorder = thread->recorder;
    struct descriptor descriptor = call_descriptor(thread, fd);
    struct file_object *file = find_file(recorder, descriptor.device, descriptor.inode, true);
    if (file) {
        TRY(follow_change(recorder, file, offset, length));
        excuses_note_write(recorder, file->device, file->inode);
    }
    if (!(file = find_file(recorder, descriptor.device, descriptor.inode, false)))
        return 0;
    AUTO_FREE char *path = alloc_printf("/proc/%d/fd/%d", thread->task->tid, fd);
    return outgrow_fixed(recorder, file, path);
}

/* A path through /proc/self may have led the program to another file than us. */
static int follow_all_sizes(struct recorder *recorder) {
    vec_each (file, &recorder->objects)
        if ((*file)->shelved >= 0)
            TRY(follow_change(recorder, *file, 0, 0));
    return 0;
}

int objects_follow_truncation(struct recorder *recorder, int fd) {
    struct stat status;
    TRY(follow_all_sizes(recorder));
    if (fd < 0)
        return 0;
    if (fstat(fd, &status) != 0)
        return error_from_errno("cannot examine a file that the program has truncated");
    struct file_object *file = find_file(recorder, status.st_dev, status.st_ino, true);
    if (file)
        TRY(follow_change(recorder, file, 0, 0));
    excuses_note_write(recorder, status.st_dev, status.st_ino);
    file = find_file(recorder, status.st_dev, status.st_ino, false);
    AUTO_FREE char *path = alloc_printf("/proc/self/fd/%d", fd);
    return file ? outgrow_fixed(recorder, file, path) : 0;
}

void objects_free(struct recorder *recorder) {
    vec_each (file, &recorder->objects)
        free_object(*file);
    vec_free(&recorder->objects);
    vec_free(&recorder->unviewed.objects);
    map_free(&recorder->objects_by_id);
    map_free(&recorder->objects_by_file);
}
