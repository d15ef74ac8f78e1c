#include "engine/buffer.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "engine/backend.h"
#include "tracee/memory.h"

enum {
    SHARED_OFFSET = RUNTIME_SHARED - LOW_RUNTIME,
    IMAGE_BYTES = LOW_ENGINE_DATA - LOW_RUNTIME,
};
_Static_assert(SHARED_OFFSET + sizeof(struct runtime_shared) <= IMAGE_BYTES, "it must fit");

int buffer_create(struct engine *engine) {
    struct buffer *buffer = engine->buffer = alloc_zeroed(sizeof *buffer);
    buffer->records = alloc_zeroed(RUNTIME_BUFFER_BYTES);
    buffer->image_fd = memfd_create("reprise-runtime", MFD_CLOEXEC);
    uint8_t *image =
        buffer->image_fd < 0 || ftruncate(buffer->image_fd, IMAGE_BYTES)
            ? MAP_FAILED
            : mmap(NULL, IMAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, buffer->image_fd, 0);
    if (image == MAP_FAILED)
        return error_from_errno("cannot make room for the runtime");
    memcpy(image, runtime_image, RUNTIME_SIZE(runtime_image));
    buffer->shared = (struct runtime_shared *)(image + SHARED_OFFSET);
    buffer->shared->cpu = engine->setup.cpu;
    return 0;
}

void buffer_destroy(struct buffer *buffer) {
    if (!buffer)
        return;
    if (buffer->shared)
        munmap((uint8_t *)buffer->shared - SHARED_OFFSET, IMAGE_BYTES);
    release_descriptor(&buffer->image_fd);
    free(buffer->records);
    free(buffer);
}

int buffer_start_image(const struct buffer *buffer, struct task *task) {
    return inject_code_mapping(task, buffer->image_fd, LOW_RUNTIME, IMAGE_BYTES);
}

int buffer_damaged(const struct task *task) {
    return error_set(EFAULT, "thread %d has overwritten reprise's memory at %#x", task->tid,
                     RUNTIME_BUFFER);
}

int buffer_prepare(struct buffer *buffer, struct task *task, struct runtime_data *data) {
    if (task->tracer->is_live) {
        data->mode = task->next_call_stops ? RUNTIME_STOPPING : RUNTIME_RECORDING;
        return 0;
    }
    data->mode = buffer->pause_at_end ? RUNTIME_REPLAYING_TO_END : RUNTIME_REPLAYING;
    data->cursor = buffer->served;
    data->buffer_end = buffer->offered;
    size_t sent = buffer->sent;
    buffer->sent = buffer->offered;
    return memory_write(task, RUNTIME_BUFFER + sent, buffer->records + sent,
                        buffer->offered - sent);
}

int buffer_collect(struct buffer *buffer, struct task *task, uint64_t cursor) {
    if (task->tracer->is_live)
        return buffer_drain(buffer, task, cursor);
    if (cursor > buffer->offered)
        return buffer_damaged(task);
    buffer->served = cursor;
    if (cursor == buffer->offered)
        buffer->served = buffer->sent = buffer->offered = buffer->pause_at_end = false;
    return 0;
}
