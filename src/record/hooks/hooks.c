/* The program's memory as a system call would find it: unlike ours, its access obeys protections.
 */
#include "record/hooks/hooks.h"

#include <sys/mman.h>

#include "tracee/memory.h"

static bool permits(const struct thread *thread, uint64_t address, size_t size, int protection) {
    uint64_t end = address + size;
    return end >= address && space_extent(thread->task->space, address, end, protection) == end;
}

bool call_read(const struct thread *thread, uint64_t address, void *bytes, size_t size) {
    return (permits(thread, address, size, PROT_READ) ||
            permits(thread, address, size, PROT_WRITE)) &&
           memory_read(thread->task, address, bytes, size) == size;
}

bool call_write(struct thread *thread, uint64_t address, const void *bytes, size_t size) {
    if (!permits(thread, address, size, PROT_WRITE) ||
        memory_write(thread->task, address, bytes, size) < 0)
        return false;
    draft_memory(thread, address, size);
    return true;
}
