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
#include "record/files/objects.h"
#include "record/files/outsiders.h"
#include "record/files/served.h"
#include "record/hooks/hooks.h"
#include "record/hooks/perf.h"
#include "record/state/limits.h"
#include "tracee/inject.h"
#include "tracee/layout.h"
#include "tracee/procfs.h"

enum {
    MAP_TYPE_DROPPABLE = 8,
    ADVICE_GUARD_INSTALL = 102,
    ADVICE_GUARD_REMOVE = 103,
    PROTECTIONS = PROT_READ | PROT_WRITE | PROT_EXEC
};

/* Where the kernel looks for room: with MAP_32BIT, and above the usual vm.mmap_min_addr. */
static const struct range second_gigabyte = {1UL << 30, 1UL << 31};
static const struct range user_space = {0x10000, USER_SPACE_END};

bool hook_warn_if_reserved(struct thread *thread, uint64_t start, uint64_t length, int error) {
    uint64_t reserved_start, reserved_end;
    if (!layout_find_reserved(start, start + length, &reserved_start, &reserved_end))
        return false;
    draft_warn(thread->recorder, "%s fails with %s on %#lx to %#lx, which reprise has reserved",
               thread->call.plan.row->name, strerrorname_np(error), reserved_start, reserved_end);
    return true;
}

static int refuse_if_reserved(struct thread *thread, uint64_t start, uint64_t length, int error) {
    return hook_warn_if_reserved(thread, start, length, error) ? call_skip(thread, -error) : 0;
}

/* Growth that one of the program's own mappings blocks would have failed anyway. */
static void warn_of_blocked_growth(struct thread *thread, uint64_t end, uint64_t new_end) {
    if (new_end > end && space_is_free(thread->task->space, end, new_end))
        hook_warn_if_reserved(thread, end, new_end - end, ENOMEM);
}

static unsigned limits_on(bool shared, uint64_t protection) {
    return 1U << RLIMIT_AS | (!shared && (protection & PROT_WRITE) ? 1U << RLIMIT_DATA : 0);
}

/* The kernel does not know of the zone, and puts a mapping there once all above it is taken. */
static int move_out_of_zone(struct thread *thread, uint64_t length) {
    struct task *task = thread->task;
    uint64_t start = thread->call.made.result;
    if (call_failed(thread) || !layout_is_reserved(start, start + length))
        return 0;
    uint64_t room = space_find_room(task->space, LOW_END, MIN(start, ZONE_START), length);
    if (room)
        TRY(INJECT_STATUS(task, SYS_mremap, start, length, length, MREMAP_MAYMOVE | MREMAP_FIXED,
                          room));
    else if (thread->call.made.number == SYS_mmap)
        TRY(INJECT_STATUS(task, SYS_munmap, start, length));
    else
        return error_set(ENOMEM, "thread %d has used up its address space", thread->id);
    return call_return(thread, room ? (int64_t)room : -ENOMEM);
}

static int enter_range(struct thread *thread) {
    const uint64_t *arguments = thread->call.made.arguments;
    return refuse_if_reserved(thread, arguments[0], arguments[1], ENOMEM);
}

/* Our own opening would break a write lease. The program may also hold a descriptor for a file that
 * it could no longer open. */
static int open_mapped_file(const struct thread *thread, int fd) {
    int opened = thread->recorder->has_write_leases
                     ? -1
                     : procfs_open(thread->task->tid, O_RDONLY, "fd/%d", fd);
    return opened >= 0 ? opened : procfs_take_descriptor(thread->process->id, fd);
}

/* A JIT hints at addresses within a short jump of its code, so the nearest room serves it best.
 * A stack grows with no system call, and needs its room from the start. */
static uint64_t hint_outside_reserved(const struct space *space, uint64_t hint, uint64_t length,
                                      uint64_t flags) {
    uint64_t growth = flags & MAP_GROWSDOWN ? MIN(page_floor(space_stack_reach(space)), hint) : 0;
    uint64_t start = hint - growth;
    if (!layout_is_reserved(start, hint + length))
        return hint;
    struct range bounds = {user_space.start,
                           flags & MAP_32BIT ? second_gigabyte.end : user_space.end};
    uint64_t room = space_find_room_near(space, start, growth + length, bounds);
    return room ? room + growth : 0;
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
    if (flags & (MAP_FIXED | MAP_FIXED_NOREPLACE))
        return refuse_if_reserved(thread, *hint, length, flags & MAP_FIXED ? ENOMEM : EEXIST);
    if (*hint >= PAGE_BYTES)
        *hint = hint_outside_reserved(thread->task->space, page_floor(*hint), page_ceiling(length),
                                      flags);
    else if (!*hint && call->kept_fd >= 0 && call->made.arguments[5] == 0 &&
             (flags & (MAP_TYPE | MAP_32BIT)) == MAP_PRIVATE)
        *hint = objects_stable_address(thread->task->space, call->kept_fd, length);
    return 0;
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
    TRY(move_out_of_zone(thread, page_ceiling(call->made.arguments[1])));
    uint64_t address = call->made.result, length = page_ceiling(call->made.arguments[1]);
    uint64_t flags = call->made.arguments[3];
    if (call->made.result == -ENOMEM && (flags & (MAP_32BIT | MAP_FIXED)) == MAP_32BIT) {
        uint64_t room = space_find_room(thread->task->space, second_gigabyte.start,
                                        second_gigabyte.end, length);
        if (room)
            hook_warn_if_reserved(thread, room, length, ENOMEM);
    }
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
        if (shared)
            outsiders_check_file(thread, call->kept_fd, address, can_store);
    }
    DRAFT_MAP(thread->recorder, object, address, length, call->made.arguments[2] & PROTECTIONS,
              (shared ? TRACEFMT_MAP_SHARED : 0) |
                  (flags & MAP_GROWSDOWN ? TRACEFMT_MAP_GROWS_DOWN : 0),
              object ? object->id : 0, object ? call->made.arguments[5] : 0);
    if (of_file && !object) {
        draft_warn(thread->recorder,
                   "%s is recorded as it was when mapped; replay diverges if it changes", name);
        draft_memory(thread, address, length);
    }
    return 0;
}

static int leave_munmap(struct thread *thread) {
    const uint64_t *arguments = thread->call.made.arguments;
    if (call_failed(thread))
        return 0;
    if (thread->call.phase !=
        CALL_BUFFERED) /* A later call in the buffer may have mapped one of them. */
        objects_drop_unused(thread->recorder);
    objects_unmap(thread, arguments[0], page_ceiling(arguments[1]));
    return 0;
}

static int enter_mprotect(struct thread *thread) {
    const uint64_t *arguments = thread->call.made.arguments;
    struct range range = {arguments[0], arguments[0] + arguments[1]};
    const struct mapping *first = space_find(thread->task->space, range.start);
    if (first && !(first->protection & PROT_WRITE) &&
        limits_forbid(thread, range, arguments[1],
                      limits_on(first->shared, arguments[2]) & 1U << RLIMIT_DATA))
        return call_skip(thread, -ENOMEM);
    return enter_range(thread);
}

/* A call that fails has still changed the mappings ahead of the one that it stumbled over. */
static int leave_mprotect(struct thread *thread) {
    const struct syscall_call *call = &thread->call.made;
    uint64_t start = call->arguments[0], end = start + page_ceiling(call->arguments[1]);
    uint32_t protection = call->arguments[2];
    end = space_extent(thread->task->space, start, end, 0);
    uint64_t done = call->result == 0 ? end : start;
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
    if (old && !(arguments[3] & MREMAP_MAYMOVE) &&
        layout_is_reserved(arguments[0], arguments[0] + arguments[2])) {
        warn_of_blocked_growth(thread, arguments[0] + page_ceiling(arguments[1]),
                               arguments[0] + arguments[2]);
        return call_skip(thread, -ENOMEM);
    }
    if (arguments[3] & MREMAP_FIXED)
        TRY(refuse_if_reserved(thread, arguments[4], arguments[2], ENOMEM));
    return refuse_if_reserved(thread, arguments[0], arguments[1], EFAULT);
}

static int leave_mremap(struct thread *thread) {
    const struct syscall_call *call = &thread->call.made;
    TRY(move_out_of_zone(thread, page_ceiling(call->arguments[2])));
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
    return enter_range(thread);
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
        int64_t again = INJECT(thread->task, SYS_madvise, start, mapping.end - start, advice);
        if (again != 0 && again != -ENOMEM)
            break;
        start = mapping.end;
    }
    return start;
}

static int leave_madvise(struct thread *thread) {
    static const int replayed[] = {MADV_DONTNEED,  MADV_DONTNEED_LOCKED, MADV_REMOVE,
                                   MADV_DONTFORK,  MADV_DOFORK,          MADV_WIPEONFORK,
                                   MADV_KEEPONFORK};
    const struct syscall_call *call = &thread->call.made;
    uint64_t start = call->arguments[0], end = start;
    int advice = (int)call->arguments[2];
    for (size_t i = 0; i < ARRAY_LENGTH(replayed); i++)
        if (advice == replayed[i])
            end = end_of_advised(thread, start, start + page_ceiling(call->arguments[1]), advice);
    if (end > start)
        DRAFT(
            thread->recorder, ADVISE,
            .range = {start, end - start, advice == MADV_DONTNEED_LOCKED ? MADV_DONTNEED : advice});
    return 0;
}

/* A break of 0 is refused as any other bad one is, with the present break as the result. */
static int enter_brk(struct thread *thread) {
    uint64_t old = thread->task->space->break_end,
             new = page_ceiling(thread->call.made.arguments[0]);
    if (new > old &&
        (layout_is_reserved(old, new) ||
         limits_forbid(thread, (struct range){0}, new - old, limits_on(false, PROT_WRITE))))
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
    /* The kernel keeps a free page above the heap. */
    uint64_t wanted = page_ceiling(thread->call.made.arguments[0]);
    if (wanted > new)
        warn_of_blocked_growth(thread, new, wanted + PAGE_BYTES);
    thread->task->space->break_end = new;
    return 0;
}

const struct hook memory_hooks[SYSCALL_HOOKS] = {
    [HOOK_MMAP] = {enter_mmap, leave_mmap, .exclusive = true},
    [HOOK_MUNMAP] = {enter_range, leave_munmap, .exclusive = true},
    [HOOK_MPROTECT] = {enter_mprotect, leave_mprotect, .exclusive = true},
    [HOOK_MREMAP] = {enter_mremap, leave_mremap, .exclusive = true},
    [HOOK_MADVISE] = {enter_madvise, leave_madvise, .exclusive = true},
    [HOOK_BRK] = {enter_brk, leave_brk, .exclusive = true},
};
