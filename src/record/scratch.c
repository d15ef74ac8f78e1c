#include "record/scratch.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/error.h"
#include "record/hooks.h"
#include "tracee/layout.h"
#include "tracee/memory.h"

enum { ALIGNMENT = 64, MOST_FOR_ONE_CALL = (LOW_END - LOW_CALL_SCRATCH) / 4 };

uint64_t scratch_claim(struct thread *thread, uint64_t size) {
    struct space *space = thread->task->space;
    struct range claim = {LOW_CALL_SCRATCH, LOW_CALL_SCRATCH + size};
    size_t index = 0;
    for (; index < space->call_scratch.count && space->call_scratch.items[index].start < claim.end;
         index++) {
        claim.start = (space->call_scratch.items[index].end + ALIGNMENT - 1) & -ALIGNMENT;
        claim.end = claim.start + size;
    }
    if (claim.end > LOW_END)
        return 0;
    thread->call.scratch = *vec_make_room(&space->call_scratch, index, 1) = claim;
    return claim.start;
}

void scratch_release(struct thread *thread) {
    struct space *space = thread->task->space;
    for (size_t i = 0; thread->call.scratch.start && i < space->call_scratch.count; i++)
        if (space->call_scratch.items[i].start == thread->call.scratch.start)
            vec_remove(&space->call_scratch, i, 1);
    thread->call.scratch = (struct range){0};
    thread->call.relocated = false;
}

static uint64_t room_for(const struct syscall_buffer *buffer) {
    return buffer->in_place ? 0 : (buffer->capacity + ALIGNMENT - 1) & -ALIGNMENT;
}

/* Returns 0 if the buffers should stay. A call on bad memory must fail, and consume nothing. */
static uint64_t room_needed(struct thread *thread) {
    struct space *space = thread->task->space;
    bool visible = space->users > 1;
    uint64_t room = 0;
    vec_each (buffer, &thread->call.plan.buffers) {
        uint64_t end = buffer->address + buffer->capacity;
        int access = buffer->sizing.traits & OUTPUT_ALWAYS ? PROT_WRITE : PROT_READ;
        if (buffer->capacity > MOST_FOR_ONE_CALL || end < buffer->address ||
            space_extent(space, buffer->address, end, access) != end)
            return 0;
        visible |= space_find(space, buffer->address)->shared;
        room += room_for(buffer);
    }
    return visible && room <= MOST_FOR_ONE_CALL ? room : 0;
}

static uint64_t moved_address(const struct call *call, const struct syscall_buffer *buffer) {
    uint64_t address = call->scratch.start;
    for (const struct syscall_buffer *before = call->plan.buffers.items; before < buffer; before++)
        address += room_for(before);
    return address;
}

/* Points a copy of a buffer at its children's scratch memory, or back at the program's. */
static void set_pointers(const struct call *call, const struct syscall_buffer *parent,
                         uint8_t *copy, size_t size, bool to_scratch) {
    uint64_t moved = call->scratch.start;
    vec_each (child, &call->plan.buffers) {
        if (child->parent == parent - call->plan.buffers.items && !child->in_place &&
            child->pointer + sizeof moved <= size)
            memcpy(copy + child->pointer, to_scratch ? &moved : &child->address, sizeof moved);
        moved += room_for(child);
    }
}

static int copy_buffer(struct thread *thread, const struct syscall_buffer *buffer, size_t size,
                       bool to_scratch) {
    uint64_t moved = moved_address(&thread->call, buffer);
    AUTO_FREE uint8_t *copy = alloc_checked(malloc(size));
    TRY(memory_read_all(thread->task, to_scratch ? buffer->address : moved, copy, size));
    set_pointers(&thread->call, buffer, copy, size, to_scratch);
    return memory_write(thread->task, to_scratch ? moved : buffer->address, copy, size);
}

int scratch_relocate(struct thread *thread) {
    struct call *call = &thread->call;
    uint64_t room =
        call->may_block && !call->exclusive && !call->scratch.start ? room_needed(thread) : 0;
    if (!room || !scratch_claim(thread, room))
        return 0;
    vec_each (buffer, &call->plan.buffers) {
        int status = buffer->is_read && !buffer->in_place
                         ? copy_buffer(thread, buffer, buffer->capacity, true)
                         : 0;
        if (status < 0) { /* A mapping past the end of its file. */
            scratch_release(thread);
            return status == -EFAULT ? 0 : status;
        }
    }
    vec_each (buffer, &call->plan.buffers)
        if (buffer->parent < 0 && !buffer->in_place)
            call->issued.arguments[buffer->pointer] = moved_address(call, buffer);
    call->relocated = true;
    return 0;
}

static size_t read_as_moved(void *context, uint64_t address, void *bytes, size_t size) {
    struct thread *thread = context;
    vec_each (buffer, &thread->call.plan.buffers)
        if (buffer->is_read && !buffer->in_place && address - buffer->address < buffer->capacity)
            return memory_read(thread->task,
                               moved_address(&thread->call, buffer) + address - buffer->address,
                               bytes, size);
    return memory_read(thread->task, address, bytes, size);
}

void scratch_finish_plan(struct thread *thread) {
    struct call *call = &thread->call;
    struct syscall_memory memory =
        call->relocated ? (struct syscall_memory){read_as_moved, thread} : call_memory(thread);
    syscall_plan_finish(&call->plan, &call->made, &memory);
    vec_each (buffer, &call->plan.buffers) {
        if (!call->relocated || buffer->in_place || !buffer->written)
            continue;
        /* Another thread may have unmapped the buffer meanwhile. */
        if (call->made.result == -EFAULT || copy_buffer(thread, buffer, buffer->written, false) < 0)
            buffer->written = 0;
    }
}
