/* The calls that attach and detach System V shared memory. */
#include <errno.h>
#include <string.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include "base/error.h"
#include "record/hooks.h"
#include "record/objects.h"
#include "record/outsiders.h"
#include "record/scratch.h"
#include "tracee/inject.h"
#include "tracee/layout.h"
#include "tracee/memory.h"
#include "tracee/procfs.h"

/* If so it is all zeros, and reading it would only make the kernel allocate it. */
static bool is_first_attachment(struct thread *thread) {
    struct shmid_ds status;
    uint64_t address = scratch_claim(thread, sizeof status);
    return address &&
           INJECT(thread->task, SYS_shmctl, thread->call.made.arguments[0], IPC_STAT, address) ==
               0 &&
           memory_read_all(thread->task, address, &status, sizeof status) == 0 &&
           status.shm_nattch == 1 && status.shm_dtime == 0;
}

static int leave_shmat(struct thread *thread) {
    static const uint8_t zeros[PAGE_BYTES];
    if (call_failed(thread))
        return 0;
    uint64_t address = thread->call.made.result;
    struct procfs_mapping mapping;
    if (!procfs_find_mapping(thread->task->tid, address, &mapping))
        return error_set(ESRCH, "thread %d was killed", thread->id);
    uint64_t size = mapping.end - address;
    bool is_new;
    const struct object *segment =
        objects_for_segment(thread->recorder, (int)thread->call.made.arguments[0], size, &is_new);
    DRAFT(thread->recorder, MAP,
          .map = {address, size, mapping.protection, TRACEFMT_MAP_SHARED, segment->id, 0});
    if (!is_new || is_first_attachment(thread))
        return 0;
    outsiders_check(thread, address, "a System V segment");
    uint8_t page[PAGE_BYTES];
    for (uint64_t offset = 0; offset < size; offset += sizeof page) {
        TRY(memory_read_all(thread->task, address + offset, page, sizeof page));
        if (memcmp(page, zeros, sizeof page) != 0)
            DRAFT(thread->recorder, OBJECT_WRITE,
                  .change = {.object = segment->id, .offset = offset}, .data = page,
                  .size = sizeof page);
    }
    return 0;
}

static int leave_shmdt(struct thread *thread) {
    struct space *space = thread->task->space;
    uint64_t address = thread->call.made.arguments[0];
    const struct mapping *first = call_failed(thread) ? NULL : space_find(space, address);
    const struct object *segment = first ? first->object : NULL;
    for (size_t i = space->mappings.count; segment && i-- > 0;) {
        struct mapping part = space->mappings.items[i];
        if (part.object == segment && part.start - address == part.offset)
            DRAFT(thread->recorder, UNMAP,
                  .range = {.address = part.start, .length = part.end - part.start});
    }
    return 0;
}

const struct hook segment_hooks[SYSCALL_HOOKS] = {
    [HOOK_SHMAT] = {.leave = leave_shmat, .exclusive = true},
    [HOOK_SHMDT] = {.leave = leave_shmdt, .exclusive = true},
};
