#include "engine/buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "engine/backend.h"

enum {
    SHARED_OFFSET = RUNTIME_SHARED - LOW_RUNTIME,
    IMAGE_BYTES = LOW_ENGINE_DATA - LOW_RUNTIME,
    SLOT_BYTES = PAGE_BYTES + RUNTIME_BUFFER_BYTES, /* The data's first page, and the records. */
    WRITABLE = PROT_READ | PROT_WRITE,
};
_Static_assert(SHARED_OFFSET + sizeof(struct runtime_shared) <= IMAGE_BYTES, "it must fit");

/* Returns MAP_FAILED with errno set if it cannot. */
static uint8_t *extend_file(struct runtime *runtime, off_t bytes) {
    off_t start = runtime->file_bytes;
    if (ftruncate(runtime->file, runtime->file_bytes += bytes) != 0)
        return MAP_FAILED;
    return mmap(NULL, bytes, WRITABLE, MAP_SHARED, runtime->file, start);
}

int runtime_create(struct engine *engine) {
    struct runtime *runtime = engine->runtime = alloc_zeroed(sizeof *runtime);
    runtime->offers.records = alloc_zeroed(RUNTIME_BUFFER_BYTES);
    runtime->file = memfd_create("reprise-runtime", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    /* Tracees get it writable, and must not be able to cut it short under us. */
    uint8_t *image = runtime->file < 0 || fcntl(runtime->file, F_ADD_SEALS, F_SEAL_SHRINK)
                         ? MAP_FAILED
                         : extend_file(runtime, IMAGE_BYTES);
    if (image == MAP_FAILED)
        return error_from_errno("cannot make room for the runtime");
    memcpy(image, runtime_image, RUNTIME_SIZE(runtime_image));
    runtime->shared = (struct runtime_shared *)(image + SHARED_OFFSET);
    runtime->shared->cpu = engine->setup.cpu;
    return 0;
}

void runtime_destroy(struct runtime *runtime) {
    if (!runtime)
        return;
    vec_each (buffer, &runtime->spare_buffers) {
        munmap((*buffer)->data, SLOT_BYTES);
        free(*buffer);
    }
    vec_free(&runtime->spare_buffers);
    if (runtime->shared)
        munmap((uint8_t *)runtime->shared - SHARED_OFFSET, IMAGE_BYTES);
    release_descriptor(&runtime->file);
    free(runtime->offers.records);
    vec_free(&runtime->offers.outputs);
    free(runtime);
}

static void give_back_slot(struct buffer *buffer) {
    vec_push(&buffer->runtime->spare_buffers, buffer);
}

static int take_slot(struct runtime *runtime, struct space *space) {
    if (runtime->spare_buffers.count) {
        space->buffer = runtime->spare_buffers.items[--runtime->spare_buffers.count];
    } else {
        off_t offset = runtime->file_bytes;
        uint8_t *slot = extend_file(runtime, SLOT_BYTES);
        if (slot == MAP_FAILED)
            return error_from_errno("cannot make room for another process's call buffer");
        space->buffer = alloc_zeroed(sizeof *space->buffer);
        *space->buffer = (struct buffer){runtime, offset, (void *)slot, slot + PAGE_BYTES};
    }
    space->release_buffer = give_back_slot;
    return 0;
}

int buffer_start_image(struct runtime *runtime, struct task *task) {
    enum { FLAGS = MAP_SHARED | MAP_FIXED };
    TRY(take_slot(runtime, task->space));
    int remote = inject_descriptor(task, runtime->file, O_RDWR);
    TRY(remote);
    off_t data = task->space->buffer->offset, records = data + PAGE_BYTES;
    struct injected_call calls[] = {
        {SYS_mmap, {LOW_RUNTIME, IMAGE_BYTES, PROT_READ | PROT_EXEC, FLAGS, remote}},
        {SYS_mmap, {LOW_ENGINE_DATA, PAGE_BYTES, WRITABLE, FLAGS, remote, data}},
        {SYS_mmap, {RUNTIME_BUFFER, RUNTIME_BUFFER_BYTES, WRITABLE, FLAGS, remote, records}},
        {SYS_close, {remote}},
    };
    return (int)inject_calls(task, calls, ARRAY_LENGTH(calls));
}

/* remap_file_pages needs no descriptor, of which the program may have none to spare. */
int buffer_attach(struct runtime *runtime, struct task *task) {
    if (task->space->buffer)
        return 0;
    TRY(take_slot(runtime, task->space));
    off_t page = task->space->buffer->offset / PAGE_BYTES;
    struct injected_call calls[] = {
        {SYS_remap_file_pages, {LOW_ENGINE_DATA, PAGE_BYTES, 0, page, MAP_NONBLOCK}},
        {SYS_remap_file_pages, {RUNTIME_BUFFER, RUNTIME_BUFFER_BYTES, 0, page + 1, MAP_NONBLOCK}},
    };
    return (int)inject_calls(task, calls, ARRAY_LENGTH(calls));
}

int buffer_damaged(const struct task *task) {
    return error_set(EFAULT, "thread %d has overwritten reprise's memory at %#x", task->tid,
                     RUNTIME_BUFFER);
}

void buffer_prepare(struct task *task, struct runtime_data *data) {
    const struct buffer *buffer = task->space->buffer;
    if (task->tracer->is_live) {
        data->mode = task->next_call_stops ? RUNTIME_STOPPING : RUNTIME_RECORDING;
        if (task->stopping_calls)
            memcpy(buffer->data->stopping_calls, task->stopping_calls,
                   sizeof *task->stopping_calls);
        return;
    }
    struct offers *offers = &buffer->runtime->offers;
    data->mode = offers->pause_at_end ? RUNTIME_REPLAYING_TO_END : RUNTIME_REPLAYING;
    data->cursor = offers->served;
    data->buffer_end = offers->end;
    size_t start = offers->sent_to == buffer ? offers->sent : offers->served;
    memcpy(buffer->records + start, offers->records + start, offers->end - start);
    offers->sent = offers->end;
    offers->sent_to = buffer;
}

int buffer_collect(struct task *task, uint64_t cursor) {
    if (task->tracer->is_live)
        return buffer_drain(task, cursor);
    struct offers *offers = &task->space->buffer->runtime->offers;
    if (cursor > offers->end)
        return buffer_damaged(task);
    offers->served = cursor;
    TRY(buffer_hand_over_output(task->space->buffer));
    if (cursor == offers->end)
        offers->served = offers->sent = offers->end = offers->pause_at_end = false;
    return 0;
}
