#include "engine/buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/failpoint.h"
#include "engine/backend.h"

enum {
    SHARED_OFFSET = RUNTIME_SHARED_OFFSET,
    IMAGE_BYTES = USUAL_DATA - USUAL_RUNTIME,
    COMMON_BYTES = IMAGE_BYTES + RUNTIME_FILES_BYTES,
    SLOT_BYTES = PAGE_BYTES + RUNTIME_BUFFER_BYTES, /* The data's first page, and the records. */
    MOST_SLOTS = 64,
    WRITABLE = PROT_READ | PROT_WRITE,
};
_Static_assert(SHARED_OFFSET + sizeof(struct runtime_shared) <= IMAGE_BYTES, "it must fit");

/* Returns MAP_FAILED with errno set if it cannot. */
static uint8_t *extend_file(struct runtime *runtime, off_t bytes) {
    off_t start = runtime->commons->file_bytes;
    uint8_t *added = ftruncate(runtime->commons->file, start + bytes) == 0
                         ? mmap(NULL, bytes, WRITABLE, MAP_SHARED, runtime->commons->file, start)
                         : MAP_FAILED;
    runtime->commons->file_bytes += added == MAP_FAILED ? 0 : bytes;
    return added;
}

uint8_t *runtime_share(struct runtime *runtime, off_t bytes, off_t *offset) {
    *offset = runtime->commons->file_bytes;
    uint8_t *added = extend_file(runtime, bytes);
    return added == MAP_FAILED ? NULL : added;
}

static int create_commons(struct runtime *runtime, uint32_t intercepts) {
    runtime->commons = &runtime->own_commons;
    runtime->commons->file = memfd_create("reprise-runtime", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    /* Tracees get it writable, and must not be able to cut it short under us. */
    uint8_t *image =
        runtime->commons->file < 0 || fcntl(runtime->commons->file, F_ADD_SEALS, F_SEAL_SHRINK)
            ? MAP_FAILED
            : extend_file(runtime, COMMON_BYTES);
    if (image == MAP_FAILED)
        return error_from_errno("cannot make room for the runtime");
    memcpy(image, runtime_image, RUNTIME_SIZE(runtime_image));
    runtime->shared = (struct runtime_shared *)(image + SHARED_OFFSET);
    runtime->files = (struct runtime_files *)(image + IMAGE_BYTES);
    runtime->shared->mark_slots = PAGE_BYTES / sizeof(struct map_slot);
    runtime->commons->marks = (struct map){runtime->files->marks, 0, runtime->shared->mark_slots};
    runtime->shared->intercepts = intercepts;
    return 0;
}

int runtime_create(struct engine *engine) {
    const struct runtime *eldest = engine->eldest->runtime;
    struct runtime *runtime = engine->runtime = alloc_zeroed(sizeof *runtime);
    runtime->offers.records = alloc_zeroed(RUNTIME_BUFFER_BYTES);
    if (eldest) {
        runtime->commons = eldest->commons;
        runtime->shared = eldest->shared;
        runtime->files = eldest->files;
        runtime->recorder = eldest->recorder;
    } else {
        TRY(create_commons(runtime, engine->setup.intercepts));
    }
    runtime->baton = (void *)runtime_share(runtime, RUNTIME_BATON_BYTES, &runtime->baton_offset);
    if (!runtime->baton)
        return error_from_errno("cannot make room for the runtime");
    runtime->baton->holder = BATON_WANTED;
    runtime->baton->cpu = engine->setup.cpu;
    return 0;
}

void runtime_destroy(struct runtime *runtime) {
    if (!runtime)
        return;
    buffer_clear_offers(runtime);
    vec_free(&runtime->offers.successors);
    vec_each (buffer, &runtime->buffers) {
        munmap((*buffer)->data, SLOT_BYTES);
        free(*buffer);
    }
    vec_free(&runtime->buffers);
    if (runtime->baton)
        munmap(runtime->baton, RUNTIME_BATON_BYTES);
    if (runtime->commons == &runtime->own_commons) {
        if (runtime->shared)
            munmap((uint8_t *)runtime->shared - SHARED_OFFSET, COMMON_BYTES);
        release_descriptor(&runtime->commons->file);
    }
    free(runtime->offers.records);
    vec_free(&runtime->offers.outputs);
    free(runtime);
}

static void give_back_slot(struct buffer *buffer) {
    buffer->spaces--;
}

static void use_slot(struct space *space, struct buffer *buffer) {
    space->buffer = buffer;
    space->release_buffer = give_back_slot;
    buffer->spaces++;
}

/* NULL if there is no room. */
static struct buffer *find_free_slot(struct runtime *runtime) {
    vec_each (buffer, &runtime->buffers)
        if (!(*buffer)->spaces)
            return *buffer;
    off_t offset = runtime->commons->file_bytes;
    uint8_t *slot =
        runtime->buffers.count < MOST_SLOTS ? extend_file(runtime, SLOT_BYTES) : MAP_FAILED;
    if (slot == MAP_FAILED)
        return NULL;
    struct buffer made = {runtime, offset, (void *)slot, slot + PAGE_BYTES, 0, 0};
    return vec_push(&runtime->buffers, alloc_copy(&made, sizeof made));
}

int buffer_start_image(struct runtime *runtime, struct task *task) {
    enum { FLAGS = MAP_SHARED | MAP_FIXED };
    struct buffer *own = find_free_slot(runtime);
    if (!runtime->buffers.count)
        return error_from_errno("cannot make room for the call buffer");
    use_slot(task->space, own ?: runtime->buffers.items[0]);
    off_t data = task->space->buffer->offset, records = data + PAGE_BYTES;
    struct injected_call calls[] = {
        {SYS_mmap, {task_low(task, LOW_RUNTIME), IMAGE_BYTES, PROT_READ | PROT_EXEC, FLAGS}},
        {SYS_mmap, {task_low(task, LOW_ENGINE_DATA), PAGE_BYTES, WRITABLE, FLAGS, 0, data}},
        {SYS_mmap,
         {task_low(task, RUNTIME_BUFFER), RUNTIME_BUFFER_BYTES, WRITABLE, FLAGS, 0, records}},
        {SYS_mmap,
         {task_low(task, RUNTIME_FILES), RUNTIME_FILES_BYTES, PROT_READ, FLAGS, 0, IMAGE_BYTES}},
        {SYS_mmap,
         {task_low(task, RUNTIME_BATON), RUNTIME_BATON_BYTES, WRITABLE, FLAGS, 0,
          runtime->baton_offset}},
    };
    return inject_mappings(task, runtime->commons->file, O_RDWR, calls, ARRAY_LENGTH(calls));
}

int buffer_map_shared(struct task *task, tracee_address address, size_t bytes, off_t offset) {
    int remote = inject_descriptor(task, task->space->buffer->runtime->commons->file, O_RDWR);
    TRY(remote);
    struct injected_call calls[] = {
        {SYS_mmap,
         {address, failpoint("map_shared") ? 0 : bytes, WRITABLE, MAP_SHARED | MAP_FIXED, remote,
          offset}},
        {SYS_close, {remote}},
    };
    int status = (int)inject_calls(task, calls, ARRAY_LENGTH(calls));
    if (status < 0 && status != -ESRCH)
        TRY(inject_calls(task, calls + 1, 1));
    return status;
}

/* remap_file_pages needs no descriptor, of which the program may have none to spare. */
int buffer_attach(struct runtime *runtime, struct task *task) {
    if (task->space->release_buffer)
        return 0;
    /* In replay a new image is a fork of the blank, which was the first to get one. */
    struct buffer *inherited = task->space->buffer ?: runtime->buffers.items[0];
    struct buffer *own = inherited->spaces ? find_free_slot(runtime) : NULL;
    int status = -ENOSPC;
    if (own) {
        off_t page = own->offset / PAGE_BYTES;
        struct injected_call calls[] = {
            {SYS_remap_file_pages,
             {task_low(task, LOW_ENGINE_DATA), PAGE_BYTES, 0, page, MAP_NONBLOCK}},
            {SYS_remap_file_pages,
             {task_low(task, RUNTIME_BUFFER), RUNTIME_BUFFER_BYTES, 0, page + 1, MAP_NONBLOCK}},
        };
        status = (int)inject_calls(task, calls, ARRAY_LENGTH(calls));
    }
    use_slot(task->space, status < 0 ? inherited : own);
    /* A sandbox may forbid the call. */
    return status == -ENOSPC || status == -ENOSYS || status == -EPERM ? 0 : status;
}

int buffer_damaged(const struct task *task) {
    return error_set(EFAULT, "thread %d has overwritten reprise's memory at %#lx", task->tid,
                     task_low(task, RUNTIME_BUFFER));
}

void buffer_prepare(struct task *task, struct runtime_data *data) {
    struct buffer *buffer = task->space->buffer;
    buffer->data->guarded =
        (struct runtime_range){task->space->guarded.start, task->space->guarded.end};
    static const struct runtime_window none[RUNTIME_WINDOWS];
    memcpy(buffer->data->windows, task->space->windows ?: none, sizeof none);
    if (task->tracer->is_live) {
        data->mode = task->next_call_stops ? RUNTIME_STOPPING : RUNTIME_RECORDING;
        buffer->data->repeats_end = NO_REPEATS;
        buffer->data->layout = task->space->layout;
        buffer->data->mask_may_be_ours = task->mask_may_be_ours;
        buffer->data->break_end = task->space->break_end;
        if (task->stopping_calls)
            memcpy(buffer->data->stopping_calls, task->stopping_calls,
                   sizeof *task->stopping_calls);
        return;
    }
    struct offers *offers = &buffer->runtime->offers;
    data->mode = offers->pause_at_end ? RUNTIME_REPLAYING_TO_END : RUNTIME_REPLAYING;
    buffer->data->needs_windows = offers->keeps_copies;
    data->cursor = offers->served;
    data->buffer_end = offers->end;
    buffer_send_offers(buffer);
}

void buffer_send_offers(struct buffer *buffer) {
    const struct offers *offers = &buffer->runtime->offers;
    size_t start = MAX(buffer->sent, offers->served);
    memcpy(buffer->records + start, offers->records + start, offers->end - start);
    buffer->sent = offers->end;
}

void buffer_clear_offers(struct runtime *runtime) {
    struct offers *offers = &runtime->offers;
    offers->served = offers->end = offers->successors.count = offers->handovers = 0;
    offers->pause_at_end = offers->has_spins = false;
    map_free(&offers->known_successors);
    map_free(&offers->known_spins);
    vec_each (buffer, &runtime->buffers)
        (*buffer)->sent = 0;
}

int buffer_collect(struct task *task, uint64_t cursor) {
    if (task->tracer->is_live)
        return buffer_drain(task, cursor);
    struct offers *offers = &task->space->buffer->runtime->offers;
    if (cursor > offers->end)
        return buffer_damaged(task);
    offers->served = cursor;
    TRY(buffer_hand_over_output(offers));
    if (cursor == offers->end && cursor)
        buffer_clear_offers(task->space->buffer->runtime);
    return 0;
}
