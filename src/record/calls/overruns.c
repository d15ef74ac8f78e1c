#include "record/calls/overruns.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "tracee/memory.h"
#include "tracee/procfs.h"

static uint64_t writable_part(const struct thread *thread, tracee_address address, uint64_t size) {
    return space_extent(thread->task->space, address, address + size, PROT_WRITE) - address;
}

static uint64_t furthest_reach(const struct syscall_buffer *buffer) {
    return buffer->sizing.traits & OUTPUT_ALWAYS
               ? MIN(buffer->capacity, buffer->written + SYSCALL_LARGEST_PIECE)
               : 0;
}

/* A mapping of a file also faults past that file's end. */
static bool may_have_faulted(const struct thread *thread, const struct syscall_buffer *buffer) {
    uint64_t reach = furthest_reach(buffer), last = buffer->address + reach - 1;
    if (reach <= buffer->written)
        return false;
    return writable_part(thread, buffer->address, reach) < reach ||
           (space_find(thread->task->space, last)->object &&
            !memory_read(thread->task, last, &(char){0}, 1));
}

static bool is_short_direct_read(struct thread *thread) {
    const struct call *call = &thread->call;
    uint64_t fd = call->made.arguments[0], capacity = 0;
    vec_each (buffer, &call->plan.buffers)
        capacity += buffer->sizing.traits & OUTPUT_BY_RESULT ? buffer->capacity : 0;
    return call->plan.row->hook == HOOK_READ && call->made.result > 0 &&
           (uint64_t)call->made.result < capacity && capacity % SYSCALL_SECTOR == 0 &&
           call_descriptor(thread, fd).never_blocks &&
           (procfs_descriptor_flags(thread->task->tid, (int)fd) & O_DIRECT);
}

void overruns_include(struct thread *thread) {
    struct syscall_plan *plan = &thread->call.plan;
    if (thread->call.relocation.start || plan->buffers.count == 0)
        return;
    bool faulted = plan->has_bad_pointer, is_direct = is_short_direct_read(thread);
    vec_each (buffer, &plan->buffers)
        faulted = faulted || may_have_faulted(thread, buffer);
    vec_each (buffer, &plan->buffers) {
        if (is_direct && (buffer->sizing.traits & OUTPUT_BY_RESULT))
            buffer->written = buffer->capacity;
        else if (faulted)
            buffer->written = MAX(buffer->written, furthest_reach(buffer));
        buffer->written = writable_part(thread, buffer->address, buffer->written);
    }
}
