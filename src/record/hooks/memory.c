/* The calls that shape an address space. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "record/files/excuses.h"
#include "record/files/objects.h"
#include "record/files/outsiders.h"
#include "record/files/served.h"
#include "record/hooks/addresses.h"
#include "record/hooks/hooks.h"
#include "record/hooks/perf.h"
#include "record/state/limits.h"
#include "tracee/inject.h"
#include "tracee/layout.h"
#include "tracee/procfs.h"
#include "tracee/vacate.h"

enum {
    MAP_TYPE_DROPPABLE = 8,
    ADVICE_GUARD_INSTALL = 102,
    ADVICE_GUARD_REMOVE = 103,
    PROTECTIONS = PROT_READ | PROT_WRITE | PROT_EXEC
};

static unsigned limits_on(bool shared, uint64_t protection) {
    return 1U << RLIMIT_AS | (!shared && (protection & PROT_WRITE) ? 1U << RLIMIT_DATA : 0);
}

/* Our own opening would break a write lease. The program may also hold a descriptor for a file that
 * it could no longer open. */
static int open_mapped_file(const struct thread *thread, int fd) {
    int opened = thread->recorder->has_write_leases
                     ? -1
                     : procfs_open(thread->task->tid, O_RDONLY, "fd/%d", fd);
    return opened >= 0 ? excuses_note_opening(thread->recorder, opened)
                       : procfs_take_descriptor(thread->process->id, fd);
}

static int enter_mmap(struct thread *thread) {
    struct call *call = &thread->call;
    uint64_t *hint = &call->issued.arguments[0], length = call->made.arguments[1];
    uint64_t flags = call->made.arguments[3];
    int fd = (int)call->made.arguments[4];
    /* The kernel empties such memory when it likes. Programs cope with one that lacks it. */
    if ((flags & MAP_TYPE) == MAP_TYPE_DROPPABLE)
        return call_skip(thread, -EINVAL);
    struct range replaced = {*hint, *hint + (flags & MAP_FIXED ? length : 0)};
    if (limits_forbid(thread, replaced, length,
                      limits_on((flags & MAP_TYPE) != MAP_PRIVATE, call->made.arguments[2])))
        return call_skip(thread, -ENOMEM);
    struct descriptor file =
        flags & MAP_ANONYMOUS ? (struct descriptor){0} : call_descriptor(thread, fd);
    if (file.classified && !file.type && perf_warn_if_event(thread, fd))
        return call_skip(thread, -ENODEV);
    if (file.is_file && served_includes(thread, file.device)) {
        call->issued.arguments[3] &= ~(uint64_t)(MAP_POPULATE | MAP_LOCKED);
        if ((flags & MAP_TYPE) != MAP_PRIVATE) {
            draft_warn(thread->recorder, "mmap fails with ENODEV for a shared mapping of a FUSE "
                                         "file, since the program may be serving that itself");
            return call_skip(thread, -ENODEV);
        }
    } else if (file.is_file) {
        call->kept_fd = open_mapped_file(thread, fd);
    }
    if (*hint || (flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)))
        return addresses_enter_mmap(thread);
    if (call->kept_fd >= 0 && call->made.arguments[5] == 0 &&
        (flags & (MAP_TYPE | MAP_32BIT)) == MAP_PRIVATE)
        *hint = objects_stable_address(thread->task->space, call->kept_fd, length);
    return 0;
}

static bool mmap_meets(struct thread *thread) {
    const uint64_t *arguments = thread->call.made.arguments;
    struct stat file;
    pid_t tid = thread->task->tid;
    if ((arguments[3] & MAP_ANONYMOUS) || !procfs_stat_descriptor(tid, (int)arguments[4], &file))
        return false;
    bool can_store = (arguments[3] & MAP_TYPE) != MAP_PRIVATE &&
                     (procfs_descriptor_flags(tid, (int)arguments[4]) & O_ACCMODE);
    return objects_are_crowded(thread->recorder) ||
           objects_mapping_meets(thread->lane, &file, can_store);
}

static bool is_zero_device(const struct thread *thread, int fd) {
    struct stat status;
    return procfs_stat_descriptor(thread->task->tid, fd, &status) && S_ISCHR(status.st_mode) &&
           status.st_rdev == makedev(1, 5);
}

static int leave_mmap(struct thread *thread) {
    struct call *call = &thread->call;
    if (call->fetch)
        call->kept_fd = served_open_copy(thread, call->made.result);
    TRY(addresses_leave_mmap(thread));
    uint64_t address = call->made.result, length = page_ceiling(call->made.arguments[1]);
    uint64_t flags = call->made.arguments[3];
    if (call_failed(thread))
        return 0;
    int fd = (int)call->made.arguments[4];
    bool shared = (flags & MAP_TYPE) != MAP_PRIVATE;
    bool of_file = !(flags & MAP_ANONYMOUS) && call->phase != CALL_BUFFERED &&
                   (call->kept_fd >= 0 || !is_zero_device(thread, fd));
    AUTO_FREE char *name = of_file ? procfs_link(thread->task->tid, fd) : NULL;
    struct object *object =
        call->phase == CALL_BUFFERED ? objects_find(thread->recorder, call->mapped_object) : NULL;
    if (call->kept_fd >= 0) {
        bool can_store = shared && (procfs_descriptor_flags(thread->task->tid, fd) & O_ACCMODE);
        TRY(objects_for_file(thread->recorder, call->kept_fd, name, can_store, &object));
        outsiders_check_file(thread, object, call->kept_fd, shared);
    } else if (of_file) {
        object = objects_for_device(thread->recorder, name, length);
    }
    DRAFT_MAP(thread->recorder, object, address, length, call->made.arguments[2] & PROTECTIONS,
              (shared ? TRACEFMT_MAP_SHARED : 0) |
                  (flags & MAP_GROWSDOWN ? TRACEFMT_MAP_GROWS_DOWN : 0),
              object ? object->id : 0, object && !object->is_device ? call->made.arguments[5] : 0);
    return 0;
}

static void note_unmapping(struct thread *thread, struct range range) {
    if (call_failed(thread))
        return;
    /* A later call in the buffer may have mapped one of them. */
    if (thread->call.phase != CALL_BUFFERED)
        objects_drop_unused(thread->recorder);
    objects_unmap(thread, range.start, range.end - range.start);
}

static int leave_munmap(struct thread *thread) {
    return addresses_leave_sweep(thread, note_unmapping);
}

static int enter_mprotect(struct thread *thread) {
    const uint64_t *arguments = thread->call.made.arguments;
    struct range range = {arguments[0], arguments[0] + arguments[1]};
    const struct mapping *first = space_find(thread->task->space, range.start);
    if (first && !(first->protection & PROT_WRITE) &&
        limits_forbid(thread, range, arguments[1],
                      limits_on(first->shared, arguments[2]) & 1U << RLIMIT_DATA))
        return call_skip(thread, -ENOMEM);
    addresses_end_at_hole(thread);
    return 0;
}

/* A call that fails has still changed the mappings ahead of the one that it stumbled over. */
static int leave_mprotect(struct thread *thread) {
    const struct syscall_call *call = &thread->call.made;
    uint64_t start = call->arguments[0], end = start + page_ceiling(call->arguments[1]);
    uint32_t protection = call->arguments[2];
    end = space_extent(thread->task->space, start, end, 0);
    uint64_t done = call->result == 0 ? end : start;
    if (call->result == 0 && addresses_meet_hole(thread))
        call_return(thread, -ENOMEM);
    struct procfs_mapping mapping;
    while ((call->result == -ENOMEM || call->result == -EACCES) && done < end &&
           procfs_find_mapping(thread->task->tid, done, &mapping) && mapping.start <= done &&
           mapping.protection == (int)(protection & PROTECTIONS))
        done = MIN(mapping.end, end);
    if (done > start)
        DRAFT(thread->recorder, PROTECT, .range = {start, done - start, protection});
    return 0;
}

static int enter_mremap(struct thread *thread) {
    const uint64_t *arguments = thread->call.made.arguments;
    const struct mapping *old = space_find(thread->task->space, arguments[0]);
    if (old && arguments[2] > arguments[1] &&
        limits_forbid(thread, (struct range){arguments[0], arguments[0] + arguments[1]},
                      arguments[2], limits_on(old->shared, old->protection)))
        return call_skip(thread, -ENOMEM);
    return addresses_enter_mremap(thread);
}

static int leave_mremap(struct thread *thread) {
    const struct syscall_call *call = &thread->call.made;
    TRY(addresses_leave_mremap(thread));
    if (!call_failed(thread))
        DRAFT(thread->recorder, REMAP,
              .remap = {call->arguments[0], page_ceiling(call->arguments[1]), call->result,
                        page_ceiling(call->arguments[2]),
                        call->arguments[3] & MREMAP_DONTUNMAP ? TRACEFMT_REMAP_KEEP_OLD : 0});
    return 0;
}

/* What MADV_FREE keeps depends on memory pressure, and a guard needs a recent kernel to replay.
 * Programs cope with kernels that have neither. */
static int enter_madvise(struct thread *thread) {
    int advice = (int)thread->call.made.arguments[2];
    if (advice == MADV_FREE || advice == ADVICE_GUARD_INSTALL || advice == ADVICE_GUARD_REMOVE)
        return call_skip(thread, -EINVAL);
    return addresses_enter_sweep(thread);
}

/* The kernel skips holes, but stops at a mapping that does not take the advice. Giving the advice
 * again, mapping by mapping, finds that one and changes nothing. */
static uint64_t end_of_advised(struct thread *thread, uint64_t start, uint64_t end, int advice) {
    int64_t result = thread->call.made.result;
    if (result == 0 || result == -ENOMEM)
        return end;
    struct procfs_mapping mapping;
    while ((result == -EINVAL || result == -EACCES) &&
           procfs_find_mapping(thread->task->tid, start, &mapping) && mapping.end < end) {
        int64_t again = vacate_call_around(
            thread->task,
            (struct injected_call){SYS_madvise, {start, mapping.end - start, advice}});
        if (again != 0 && again != -ENOMEM)
            break;
        start = mapping.end;
    }
    return start;
}

static void note_advice(struct thread *thread, struct range range) {
    static const int replayed[] = {MADV_DONTNEED,  MADV_DONTNEED_LOCKED, MADV_REMOVE,
                                   MADV_DONTFORK,  MADV_DOFORK,          MADV_WIPEONFORK,
                                   MADV_KEEPONFORK};
    uint64_t start = range.start, end = start;
    int advice = (int)thread->call.made.arguments[2];
    for (size_t i = 0; i < ARRAY_LENGTH(replayed); i++)
        if (advice == replayed[i])
            end = end_of_advised(thread, start, range.end, advice);
    if (end > start)
        DRAFT(
            thread->recorder, ADVISE,
            .range = {start, end - start, advice == MADV_DONTNEED_LOCKED ? MADV_DONTNEED : advice});
}

static int leave_madvise(struct thread *thread) {
    return addresses_leave_sweep(thread, note_advice);
}

/* A break of 0 is refused as any other bad one is, with the present break as the result. The kernel
 * keeps a free page above the heap. */
static int enter_brk(struct thread *thread) {
    uint64_t old = thread->task->space->break_end,
             new = page_ceiling(thread->call.made.arguments[0]);
    if (new <= old)
        return 0;
    int is_refused =
        limits_forbid(thread, (struct range){0}, new - old, limits_on(false, PROT_WRITE));
    if (!is_refused && space_is_free(thread->task->space, old, new))
        is_refused = addresses_make_way(thread, old, new - old + PAGE_BYTES);
    TRY(is_refused);
    if (is_refused)
        thread->call.issued.arguments[0] = 0;
    return 0;
}

static int leave_brk(struct thread *thread) {
    uint64_t old = thread->task->space->break_end, new = page_ceiling(thread->call.made.result);
    if (new > old)
        DRAFT(thread->recorder, MAP,
              .map = {.address = old, .length = new - old, .protection = PROT_READ | PROT_WRITE});
    else if (new < old)
        DRAFT(thread->recorder, UNMAP, .range = {.address = new, .length = old - new});
    thread->task->space->break_end = new;
    return 0;
}

const struct hook memory_hooks[SYSCALL_HOOKS] = {
    [HOOK_MMAP] = {enter_mmap, leave_mmap, .exclusive = true, .meets = mmap_meets},
    [HOOK_MUNMAP] = {addresses_enter_sweep, leave_munmap, .exclusive = true},
    [HOOK_MPROTECT] = {enter_mprotect, leave_mprotect, .exclusive = true},
    [HOOK_MREMAP] = {enter_mremap, leave_mremap, .exclusive = true},
    [HOOK_MADVISE] = {enter_madvise, leave_madvise, .exclusive = true},
    [HOOK_BRK] = {enter_brk, leave_brk, .exclusive = true},
};
