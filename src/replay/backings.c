/* Gives each recorded object a file: the trace's own copy, or a memory file if it can change. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/shelf.h"
#include "base/trace_error.h"
#include "replay/replayer.h"
#include "syscall/effects.h"
#include "tracee/inject.h"

int backings_lookup(const struct replayer *replayer, uint64_t id, struct replayed_object **object) {
    *object = map_get_pointer(&replayer->objects, id);
    return *object ? 0 : error_set(EBADMSG, "object %lu does not exist at this point", id);
}

/* Holes stay holes. */
static bool copy_data(int from, int to) {
    for (off_t start = 0; (start = lseek(from, start, SEEK_DATA)) >= 0;) {
        off_t end = lseek(from, start, SEEK_HOLE);
        lseek(to, start, SEEK_SET);
        while (start < end)
            if (sendfile(to, from, &start, end - start) <= 0 && errno != EINTR)
                return false;
    }
    return errno == ENXIO;
}

static bool allows_code(int fd) {
    struct statvfs disk;
    return fstatvfs(fd, &disk) != 0 || !(disk.f_flag & ST_NOEXEC);
}

static bool is_stored(const struct object *object) {
    return object->content.low || object->content.high;
}

static bool is_fixed(const struct object *object) {
    return is_stored(object) && !object->is_mutable;
}

/* Returns a descriptor for what the object held when it was declared. */
static int open_content(struct replayer *replayer, const struct object *object) {
    struct tracefmt_error error;
    bool has_file = is_stored(object);
    int stored = has_file
                     ? tracefmt_reader_open_file(replayer->options->reader, object->content, &error)
                     : -1;
    if (has_file && stored < 0)
        return error_from_trace(&error);
    if (is_fixed(object) && allows_code(stored))
        return stored;
    int copy = memfd_create("reprise-file", MFD_CLOEXEC), result = copy;
    if (copy < 0 || (stored >= 0 && !copy_data(stored, copy)) ||
        ftruncate(copy, (off_t)object->size) != 0) {
        result = error_from_errno("cannot copy %s into memory", object->name);
        release_descriptor(&copy);
    }
    release_descriptor(&stored);
    return result;
}

int backings_lend(struct replayer *replayer, struct replayed_object *replayed) {
    if (replayed->remote_fd >= 0)
        return 0;
    bool fixed = is_fixed(&replayed->object);
    AUTO_CLOSE int content =
        fixed ? open_content(replayer, &replayed->object) : shelf_open(replayed->fd, O_RDWR);
    TRY(content);
    int remote = inject_descriptor(replayer->blank, content, fixed ? O_RDONLY : O_RDWR);
    TRY(remote);
    replayed->remote_fd = remote;
    return 0;
}

static int close_remote(struct replayer *replayer, struct replayed_object *replayed) {
    int remote = replayed->remote_fd;
    replayed->remote_fd = -1;
    return remote < 0 ? 0 : INJECT_STATUS(replayer->blank, SYS_close, remote);
}

int backings_take_back(struct replayer *replayer, struct replayed_object *replayed) {
    enum { LEFT_FREE = 4 };
    bool is_spare = replayed->remote_fd < sysconf(_SC_OPEN_MAX) - LEFT_FREE;
    return is_spare ? 0 : close_remote(replayer, replayed);
}

/* Nothing writes to a fixed object, and no checkpoint need copy it, so we keep no descriptor. */
static int open_backing(struct replayer *replayer, struct replayed_object *replayed) {
    if (!is_fixed(&replayed->object)) {
        int fd = open_content(replayer, &replayed->object);
        TRY(fd);
        replayed->fd = shelf_put(fd, O_RDWR);
    }
    TRY(backings_lend(replayer, replayed));
    return backings_take_back(replayer, replayed);
}

static int declare(struct replayer *replayer, const struct tracefmt_effect *effect) {
    if (!effect->object.id || map_get(&replayer->objects, effect->object.id))
        return error_set(EBADMSG, "object %lu exists already", effect->object.id);
    struct replayed_object *replayed = alloc_zeroed(sizeof *replayed);
    replayed->fd = replayed->remote_fd = -1;
    replayed->object = (struct object){
        .id = effect->object.id,
        .size = effect->object.size,
        .content = effect->object.content,
        .is_mutable = effect->object.flags & TRACEFMT_OBJECT_MUTABLE,
        .name = alloc_checked(strndup(effect->size ? effect->data : "", effect->size)),
    };
    replayed->references = 1;
    replayed->is_anonymous = effect->object.id >= TRACEFMT_SNAPSHOT_OBJECTS;
    replayed->object.unviewed = replayed->is_anonymous ? &replayer->unviewed : NULL;
    map_put_pointer(&replayer->objects, effect->object.id, replayed);
    TRY(open_backing(replayer, replayed));
    return 0;
}

int backings_need(struct replayer *replayer, uint64_t id) {
    const struct outline *outline = replayer->scope.outline;
    const struct outline_object *object =
        outline && !map_get(&replayer->objects, id) ? images_object(&outline->images, id) : NULL;
    if (!object || (object->flags & TRACEFMT_OBJECT_MUTABLE))
        return 0;
    struct tracefmt_effect declaration = object_declaration(object);
    return declare(replayer, &declaration);
}

static void free_object(struct replayed_object *replayed) {
    if (replayed->object.is_listed)
        vec_take_out(&replayed->object.unviewed->objects, &replayed->object);
    shelf_drop(&replayed->fd);
    free(replayed->object.name);
    free(replayed);
}

void backings_let_go(struct replayer *replayer, struct replayed_object *replayed) {
    if (--replayed->references > 0)
        return;
    close_remote(replayer, replayed);
    free_object(replayed);
}

static int drop(struct replayer *replayer, struct replayed_object *replayed) {
    if (replayed->object.views && replayed->references == 1)
        return error_set(EBADMSG, "object %lu is dropped while it is mapped", replayed->object.id);
    map_remove(&replayer->objects, replayed->object.id);
    backings_let_go(replayer, replayed);
    return 0;
}

void backings_drop_all(struct replayer *replayer) {
    for (size_t i = 0; i < replayer->objects.capacity; i++)
        if (replayer->objects.slots[i].value)
            backings_let_go(replayer, (void *)replayer->objects.slots[i].value);
    map_free(&replayer->objects);
}

void backings_drop_strays(struct replayer *replayer, uint64_t event) {
    const struct scope *scope = &replayer->scope;
    VEC(struct replayed_object *) strays = {0};
    for (size_t i = 0; scope->outline && i < replayer->objects.capacity; i++) {
        struct replayed_object *replayed = (void *)replayer->objects.slots[i].value;
        const struct outline_object *object =
            replayed ? images_object(&scope->outline->images, replayed->object.id) : NULL;
        if (object && object->family && !scope_has_family(scope, object->family, event))
            vec_push(&strays, replayed);
    }
    vec_each (object, &strays)
        drop(replayer, *object);
    vec_free(&strays);
}

int backings_add_anonymous(struct replayer *replayer, uint64_t size, uint64_t *id) {
    while (replayer->unviewed.objects.count > 0) {
        struct object *object =
            replayer->unviewed.objects.items[--replayer->unviewed.objects.count];
        object->is_listed = false;
        if (!object->views && map_get_pointer(&replayer->objects, object->id) == object)
            drop(replayer, (struct replayed_object *)object);
    }
    *id = -++replayer->anonymous_objects; /* The trace's own count up from 1. */
    return declare(replayer,
                   &(struct tracefmt_effect){.object = {*id, size, TRACEFMT_OBJECT_MUTABLE, {0}}});
}

static bool resize(struct replayed_object *replayed, int fd, off_t size) {
    replayed->truncations += size < lseek(fd, 0, SEEK_END);
    return ftruncate(fd, size) == 0;
}

static bool clear(int fd, off_t offset, off_t length) {
    return fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, length) == 0;
}

int backings_save_content(const struct replayed_object *replayed, uint64_t *bytes) {
    enum { BLOCK_BYTES = 512 };
    struct stat status;
    AUTO_CLOSE int fd = shelf_open(replayed->fd, O_RDWR);
    TRY(fd);
    int copy = memfd_create("reprise-checkpoint", MFD_CLOEXEC);
    if (copy < 0 || fstat(fd, &status) != 0 || !copy_data(fd, copy) ||
        ftruncate(copy, status.st_size) != 0) {
        int failure = error_from_errno("cannot copy shared memory");
        release_descriptor(&copy);
        return failure;
    }
    *bytes = status.st_blocks * BLOCK_BYTES;
    return shelf_put(copy, O_RDWR);
}

int backings_restore(struct replayer *replayer, struct replayed_object *replayed, int saved_fd) {
    replayed->references++;
    map_put_pointer(&replayer->objects, replayed->object.id, replayed);
    if (saved_fd < 0)
        return 0;
    AUTO_CLOSE int saved = shelf_open(saved_fd, O_RDWR);
    TRY(saved);
    AUTO_CLOSE int fd = shelf_open(replayed->fd, O_RDWR);
    TRY(fd);
    /* Unlike a truncation, a hole spares the pages that private mappings have made their own. */
    off_t size = lseek(saved, 0, SEEK_END);
    if (!resize(replayed, fd, size) || !clear(fd, 0, size + 1) || !copy_data(saved, fd))
        return error_from_errno("cannot put shared memory back");
    return 0;
}

static int rebind(struct replayer *replayer, const struct tracefmt_effect *effect) {
    struct replayed_thread *owner;
    struct replayed_object *replayed;
    TRY(threads_find(replayer, effect->rebind.task, &owner));
    TRY(backings_need(replayer, effect->rebind.object));
    TRY(backings_lookup(replayer, effect->rebind.object, &replayed));
    uint64_t start = effect->rebind.address, length = effect->rebind.length;
    const struct mapping *view = owner->task ? space_find(owner->task->space, start) : NULL;
    if (!view || !view->object || length == 0 || length > view->end - start)
        return error_set(EBADMSG, "no file is mapped at %#lx at this point", start);
    TRY(backings_lend(replayer, replayed));
    TRY(INJECT_STATUS(owner->task, SYS_mmap, start, length, view->protection,
                      MAP_FIXED | MAP_NORESERVE | (view->shared ? MAP_SHARED : MAP_PRIVATE),
                      replayed->remote_fd, view->offset + (start - view->start)));
    if (view->not_inherited)
        TRY(INJECT_STATUS(owner->task, SYS_madvise, start, length, MADV_DONTFORK));
    space_rebind(owner->task->space, start, start + length, &replayed->object);
    return backings_take_back(replayer, replayed);
}

static int change(struct replayed_object *replayed, const struct tracefmt_effect *effect) {
    if (replayed->fd < 0)
        return error_set(EBADMSG, "object %lu cannot change", replayed->object.id);
    AUTO_CLOSE int fd = shelf_open(replayed->fd, O_RDWR);
    TRY(fd);
    off_t offset = (off_t)effect->change.offset;
    struct tracefmt_piece piece = {0};
    int more = 0;
    bool is_done = true;
    if (effect->kind == TRACEFMT_EFFECT_OBJECT_RESIZE)
        is_done = resize(replayed, fd, offset);
    else if (effect->kind == TRACEFMT_EFFECT_OBJECT_CLEAR)
        is_done = clear(fd, offset, (off_t)effect->change.length);
    else
        while (is_done && (more = effect_next_piece(effect, &piece)) > 0)
            is_done = pwrite(fd, piece.bytes, piece.size, (off_t)(offset + piece.offset)) ==
                      (ssize_t)piece.size;
    return is_done ? more : error_from_errno("cannot change the copy of %s", replayed->object.name);
}

int backings_apply(struct replayer *replayer, struct replayed_thread *thread,
                   const struct tracefmt_effect *effect) {
    (void)thread;
    if (effect->kind == TRACEFMT_EFFECT_OBJECT)
        return declare(replayer, effect);
    if (effect->kind == TRACEFMT_EFFECT_REBIND)
        return rebind(replayer, effect);
    struct replayed_object *replayed;
    TRY(backings_lookup(replayer, effect->change.object, &replayed));
    if (effect->kind == TRACEFMT_EFFECT_OBJECT_DROP)
        return drop(replayer, replayed);
    return change(replayed, effect);
}

void backings_release(struct replayer *replayer) {
    for (size_t i = 0; i < replayer->objects.capacity; i++)
        if (replayer->objects.slots[i].value)
            free_object((void *)replayer->objects.slots[i].value);
    map_free(&replayer->objects);
    vec_free(&replayer->unviewed.objects);
}
