/* The calls that attach and detach System V shared memory. */
#include <errno.h>
#include <sys/param.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/error.h"
#include "record/files/attachers.h"
#include "record/files/objects.h"
#include "record/hooks/addresses.h"
#include "record/hooks/hooks.h"
#include "record/state/scratch.h"
#include "snapshot/pages.h"
#include "snapshot/survey.h"
#include "tracee/inject.h"
#include "tracee/layout.h"
#include "tracee/memory.h"
#include "tracee/procfs.h"

enum { ID, ADDRESS, FLAGS };

/* Whether an address will do depends on the segment's size, which only the task can ask for. So the
 * kernel gets a harmless call, and the real one is made afterwards. */
static int enter_shmat(struct thread *thread) {
    if (thread->call.made.arguments[ADDRESS])
        thread->call.issued.arguments[ID] = -1;
    return 0;
}

static int examine(struct thread *thread, struct shmid_ds *status) {
    scratch_release(thread);
    uint64_t address = scratch_claim(thread, sizeof *status);
    if (!address)
        return error_set(ENOMEM, "there is no room to examine a System V segment");
    TRY(INJECT_STATUS(thread->task, SYS_shmctl, thread->call.made.arguments[ID], IPC_STAT,
                      address));
    return memory_read_all(thread->task, address, status, sizeof *status);
}

static int64_t attach_at_address(struct thread *thread) {
    const uint64_t *arguments = thread->call.made.arguments;
    struct shmid_ds status;
    TRY(examine(thread, &status));
    scratch_release(thread);
    uint64_t start = page_floor(arguments[ADDRESS]);
    bool is_valid = start == arguments[ADDRESS] || (arguments[FLAGS] & SHM_RND);
    int is_stuck = is_valid ? addresses_make_way(thread, start, status.shm_segsz) : 0;
    if (is_stuck)
        return is_stuck < 0 ? is_stuck : -ENOMEM;
    return INJECT(thread->task, SYS_shmat, arguments[ID], arguments[ADDRESS], arguments[FLAGS]);
}

/* The kernel does not know of the zone, and puts a segment there once all above it is taken. */
static int64_t attach_elsewhere(struct thread *thread, uint64_t start, uint64_t size) {
    const uint64_t *arguments = thread->call.made.arguments;
    uint64_t room = space_find_room(thread->task->space, USUAL_END, MIN(start, ZONE_START), size);
    int64_t result =
        room ? INJECT(thread->task, SYS_shmat, arguments[ID], room, arguments[FLAGS]) : -ENOMEM;
    TRY(INJECT_STATUS(thread->task, SYS_shmdt, start));
    return result;
}

static int set_result(struct thread *thread, int64_t result) {
    return result == -ESRCH ? -ESRCH : call_return(thread, result);
}

static int find_namespace(const struct thread *thread, ino_t *namespace) {
    AUTO_FREE char *path = alloc_printf("/proc/%d/ns/ipc", thread->task->tid);
    struct stat status = {0};
    if (stat(path, &status) != 0 && errno != ENOENT) /* A kernel may have only the one. */
        return error_from_errno("cannot examine %s", path);
    *namespace = status.st_ino;
    return 0;
}

struct content {
    struct thread *thread;
    const struct object *segment;
    tracee_address address, data_end;
};

static void draft_pages(void *context, tracee_address start, tracee_address end) {
    struct content *content = context;
    struct recorder *recorder = content->thread->recorder;
    uint8_t page[PAGE_BYTES];
    for (int status = 0; start < end && status == 0; start += sizeof page) {
        status = memory_read_all(content->thread->task, start, page, sizeof page);
        draft_fail(recorder, status == -ESRCH ? 0 : status);
        if (status < 0 || page_is_zeros(page, sizeof page))
            continue;
        if (start != content->data_end)
            DRAFT(recorder, OBJECT_WRITE,
                  .change = {.object = content->segment->id, .offset = start - content->address});
        draft_extend(recorder, page, sizeof page);
        content->data_end = start + sizeof page;
    }
}

/* Reading a hole would make the kernel allocate it, and a segment may be larger than memory. */
static int draft_content(struct thread *thread, const struct object *segment,
                         tracee_address address) {
    struct content content = {thread, segment, address, 0};
    struct snapshot_thread viewer = {.task = thread->task, .can_inject = true};
    struct range view = {address, address + segment->size};
    int status =
        pages_find_shared(&viewer, view, UINT64_MAX, (struct page_visitor){draft_pages, &content});
    if (status != -ENODATA)
        return status;
    draft_pages(&content, view.start, view.end);
    return 0;
}

static int leave_shmat(struct thread *thread) {
    const struct syscall_call *call = &thread->call.made;
    if (call->arguments[ADDRESS])
        TRY(set_result(thread, attach_at_address(thread)));
    if (call_failed(thread))
        return 0;
    struct procfs_mapping mapping;
    if (!procfs_find_mapping(thread->task->tid, call->result, &mapping))
        return procfs_check() ?: error_set(ESRCH, "thread %d was killed", thread->id);
    uint64_t size = mapping.end - call->result;
    struct shmid_ds status = {0};
    struct segment_name name = {.id = (int)call->arguments[ID]};
    name.was_unattached = examine(thread, &status) == 0 && status.shm_nattch == 1;
    if (space_is_reserved(thread->task->space, call->result, mapping.end))
        TRY(set_result(thread, attach_elsewhere(thread, call->result, size)));
    if (call_failed(thread))
        return 0;
    TRY(find_namespace(thread, &name.namespace));
    bool is_new;
    struct object *segment = objects_for_segment(thread->recorder, name, size, &is_new);
    DRAFT_MAP(thread->recorder, segment, call->result, size, mapping.protection,
              TRACEFMT_MAP_SHARED, segment->id, 0);
    attachers_check_segment(thread, segment, &status);
    /* At its first attachment it is all zeros. */
    if (!is_new || (name.was_unattached && status.shm_dtime == 0))
        return 0;
    return draft_content(thread, segment, call->result);
}

static int leave_shmdt(struct thread *thread) {
    struct space *space = thread->task->space;
    tracee_address address = thread->call.made.arguments[0];
    const struct mapping *first = call_failed(thread) ? NULL : space_find(space, address);
    const struct object *segment = first ? first->object : NULL;
    tracee_address reached = address, end = segment ? address + segment->size : address;
    for (const struct mapping *part;
         (part = mapping_set_above(&space->mappings, reached)) && part->start < end;) {
        reached = part->end;
        if (part->object == segment && part->start - address == part->offset)
            DRAFT(thread->recorder, UNMAP,
                  .range = {.address = part->start, .length = part->end - part->start});
    }
    return 0;
}

const struct hook segment_hooks[SYSCALL_HOOKS] = {
    [HOOK_SHMAT] = {.enter = enter_shmat,
                    .leave = leave_shmat,
                    .exclusive = true,
                    .meets = hook_always_meets},
    [HOOK_SHMDT] = {.leave = leave_shmdt, .exclusive = true},
};
