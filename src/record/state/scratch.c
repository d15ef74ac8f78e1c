#include "record/state/scratch.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/error.h"
#include "tracee/inject.h"
#include "tracee/layout.h"
#include "tracee/memory.h"

enum { ALIGNMENT = 64, CHUNK = 1 << 20, MOST_LEFT_RESIDENT = 16 << 20 };

struct range scratch_borrow(struct task *task, uint64_t size) {
    struct space *space = task->space;
    uint64_t start = space->layout.scratch;
    size_t index = 0;
    for (;
         index < space->call_scratch.count && space->call_scratch.items[index].start < start + size;
         index++)
        start = (space->call_scratch.items[index].end + ALIGNMENT - 1) & -ALIGNMENT;
    uint64_t mapped_end = space->layout.scratch + space->scratch_bytes,
             end = roundup(start + size, SCRATCH_STEP);
    if (end > mapped_end) {
        if (end > layout_windows(&space->layout) ||
            INJECT(task, SYS_mmap, mapped_end, end - mapped_end, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1) < 0)
            return (struct range){0};
        space->scratch_bytes = end - space->layout.scratch;
    }
    return *vec_make_room(&space->call_scratch, index, 1) = (struct range){start, start + size};
}

void scratch_give_back(struct space *space, struct range *range) {
    if (!range->start)
        return;
    size_t index = vec_count_leading(item, &space->call_scratch, item->start < range->start);
    if (index < space->call_scratch.count && space->call_scratch.items[index].start == range->start)
        vec_remove(&space->call_scratch, index, 1);
    *range = (struct range){0};
}

void scratch_keep(struct space *space, struct range range) {
    struct range *kept = &space->kept_scratch;
    if (range.start)
        *kept = (struct range){MIN(kept->start ?: UINT64_MAX, page_floor(range.start)),
                               MAX(kept->end, page_ceiling(range.end))};
}

uint64_t scratch_claim(struct thread *thread, uint64_t size) {
    scratch_give_back(thread->task->space, &thread->call.scratch);
    thread->call.scratch = scratch_borrow(thread->task, size);
    return thread->call.scratch.start;
}

void scratch_release(struct thread *thread) {
    scratch_give_back(thread->task->space, &thread->call.scratch);
    scratch_give_back(thread->task->space, &thread->call.relocation);
}

static uint64_t room_for(const struct syscall_buffer *buffer) {
    return buffer->in_place ? 0 : (buffer->capacity + ALIGNMENT - 1) & -ALIGNMENT;
}

/* Returns 0 if the buffers should stay. A call on bad memory must fail, and consume nothing. */
static uint64_t room_needed(struct thread *thread) {
    uint64_t room = 0;
    vec_each (buffer, &thread->call.plan.buffers) {
        int access = buffer->sizing.traits & OUTPUT_ALWAYS ? PROT_WRITE : PROT_READ;
        if (!space_permits(thread->task->space, buffer->address, buffer->capacity, access))
            return 0;
        room += room_for(buffer);
    }
    return room;
}

static uint64_t moved_address(const struct call *call, const struct syscall_buffer *buffer) {
    tracee_address address = call->relocation.start;
    for (const struct syscall_buffer *before = call->plan.buffers.items; before < buffer; before++)
        address += room_for(before);
    return address;
}

/* Points a copy of a buffer, from `offset` on, at its children's scratch memory. */
static void set_pointers(const struct call *call, const struct syscall_buffer *parent,
                         uint8_t *copy, size_t offset, size_t size) {
    uint64_t moved = call->relocation.start;
    vec_each (child, &call->plan.buffers) {
        if (child->parent == parent - call->plan.buffers.items && !child->in_place &&
            child->pointer >= offset && child->pointer + sizeof moved <= offset + size)
            memcpy(copy + child->pointer - offset, &moved, sizeof moved);
        moved += room_for(child);
    }
}

static int keep_others(struct thread *thread, const struct syscall_buffer *buffer, uint8_t *copy,
                       size_t offset, size_t size) {
    AUTO_FREE uint8_t *current = alloc_checked(malloc(size));
    TRY(memory_read_all(thread->task, buffer->address + offset, current, size));
    syscall_keep_others(copy, current, size, buffer->sizing.unit ?: buffer->capacity,
                        buffer->sizing.members);
    return 0;
}

static int copy_buffer(struct thread *thread, const struct syscall_buffer *buffer, size_t size,
                       bool to_scratch) {
    uint64_t moved = moved_address(&thread->call, buffer);
    uint64_t from = to_scratch ? buffer->address : moved, to = to_scratch ? moved : buffer->address;
    AUTO_FREE uint8_t *copy = alloc_checked(malloc(MIN(size, CHUNK)));
    for (size_t done = 0; done < size; done += CHUNK) {
        size_t part = MIN(size - done, CHUNK);
        TRY(memory_read_all(thread->task, from + done, copy, part));
        if (to_scratch)
            set_pointers(&thread->call, buffer, copy, done, part);
        else if (buffer->sizing.members)
            TRY(keep_others(thread, buffer, copy, done, part));
        TRY(memory_write(thread->task, to + done, copy, part));
    }
    return 0;
}

int scratch_relocate(struct thread *thread) {
    struct call *call = &thread->call;
    bool is_seen = call_is_watched(thread) || (call->may_block && call_may_be_in_snapshot(thread));
    if (call->exclusive || !is_seen)
        return 0;
    /* One that is only slow needs no copy, as long as nobody runs meanwhile. */
    call->exclusive = !call->may_block;
    uint64_t room = call->may_block ? room_needed(thread) : 0;
    if (room)
        call->relocation = scratch_borrow(thread->task, room);
    if (!call->relocation.start)
        return 0;
    vec_each (buffer, &call->plan.buffers) {
        int status = buffer->is_read && !buffer->in_place
                         ? copy_buffer(thread, buffer, buffer->capacity, true)
                         : 0;
        if (status < 0) { /* A mapping past the end of its file. */
            scratch_give_back(thread->task->space, &call->relocation);
            return status == -EFAULT ? 0 : status;
        }
    }
    vec_each (buffer, &call->plan.buffers)
        if (buffer->parent < 0 && !buffer->in_place)
            call->issued.arguments[buffer->pointer] = moved_address(call, buffer);
    return 0;
}

static size_t read_as_moved(void *context, tracee_address address, void *bytes, size_t size) {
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
    struct range moved = call->relocation;
    struct syscall_memory memory =
        moved.start ? (struct syscall_memory){read_as_moved, thread} : call_memory(thread);
    syscall_plan_finish(&call->plan, &call->made, &memory);
    bool is_cut = false;
    vec_each (buffer, &call->plan.buffers) {
        if (!moved.start || buffer->in_place || !buffer->written)
            continue;
        /* Another thread may have unmapped or protected some of it meanwhile. */
        uint64_t end = buffer->address + buffer->written;
        uint64_t size =
            space_extent(thread->task->space, buffer->address, end, PROT_WRITE) - buffer->address;
        if (call->made.result == -EFAULT || copy_buffer(thread, buffer, size, false) < 0)
            size = 0;
        if (size < buffer->written && !call_failed(thread) && !is_cut) {
            bool counts_bytes =
                (buffer->sizing.traits & OUTPUT_BY_RESULT) && buffer->sizing.unit == 1;
            int64_t count = counts_bytes ? (int64_t)(buffer->sizing.skipped + size) : 0;
            call_return(thread, count ?: -EFAULT);
            is_cut = true;
        }
        buffer->written = size;
    }
    if (moved.start && call->made.result > MOST_LEFT_RESIDENT)
        INJECT(thread->task, SYS_madvise, page_ceiling(moved.start),
               page_floor(moved.end) - page_ceiling(moved.start), MADV_DONTNEED);
}
