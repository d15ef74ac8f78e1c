#include "record/hooks/addresses.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "base/error.h"
#include "record/events/draft.h"
#include "tracee/vacate.h"

/* Where the kernel looks for room: with MAP_32BIT, and above the usual vm.mmap_min_addr. */
static const struct range second_gigabyte = {1UL << 30, 1UL << 31};
static const struct range user_space = {0x10000, USER_SPACE_END};
#define LOWEST_PIE 0x555555554000

/* Empty if the kernel would refuse it at a glance. */
static struct range range_of(uint64_t start, uint64_t length) {
    uint64_t end = start + page_ceiling(length);
    return start % PAGE_BYTES == 0 && end > start ? (struct range){start, end} : (struct range){0};
}

static bool is_reserved(const struct thread *thread, struct range range) {
    return space_is_reserved(thread->task->space, range.start, range.end);
}

static bool is_free(const struct thread *thread, struct range range) {
    return space_is_free(thread->task->space, range.start, range.end);
}

/* A call that comes upon a module in the zone from unused addresses, and ends below where the
 * kernel puts any, cannot mean that module: natively it is elsewhere. Returns the first such, or an
 * empty range at the end. */
static struct range find_bystander(struct space *space, struct range range) {
    bool is_blind = range.end > ZONE_START && range.end <= LOWEST_PIE;
    for (uint64_t slot = 0; is_blind && slot < ZONE_MODULE_SLOTS; slot++) {
        uint64_t start = zone_slot_start(slot) + UNIT_ROOM, limit = zone_slot_start(slot + 1);
        if (start <= range.start || start >= range.end || !space_is_free(space, start - 1, start))
            continue;
        const struct mapping *module = space_find(space, start);
        if (!module || !module->object || module->shared || !space_has_code(space, start, limit))
            continue;
        /* An executable can have gaps between its segments. */
        uint64_t end = module->end;
        space_each_in (part, space, start, limit)
            if (part->object == module->object && part->start > start && part->end <= limit)
                end = part->end;
        return (struct range){start, MIN(range.end, space_extent(space, end, limit, 0))};
    }
    return (struct range){range.end, range.end};
}

static bool has_bystander(const struct thread *thread, struct range range) {
    return find_bystander(thread->task->space, range).start < range.end;
}

/* Whether the program would natively find nothing there. */
static bool holds_only_bystanders(const struct thread *thread, struct range range) {
    for (struct range module; range.start < range.end; range.start = module.end) {
        module = find_bystander(thread->task->space, range);
        if (!is_free(thread, (struct range){range.start, module.start}))
            return false;
    }
    return true;
}

int addresses_make_way(struct thread *thread, uint64_t start, uint64_t length) {
    struct range wanted = range_of(start, length);
    if (wanted.end > user_space.end)
        return 0;
    bool has_module = has_bystander(thread, wanted);
    if (is_reserved(thread, wanted))
        TRY(thread_recall_siblings(thread));
    int is_stuck = has_module ? 1 : vacate_range(thread->task, wanted);
    if (is_stuck > 0)
        draft_warn(thread->recorder,
                   "%s fails with ENOMEM on %#lx to %#lx, where reprise has put %s",
                   thread->call.plan.row->name, wanted.start, wanted.end,
                   has_module ? "the program's own code" : "memory that it cannot move");
    return is_stuck;
}

static int make_way_or_refuse(struct thread *thread, uint64_t start, uint64_t length) {
    int is_stuck = addresses_make_way(thread, start, length);
    return is_stuck > 0 ? call_skip(thread, -ENOMEM) : is_stuck;
}

/* A JIT hints at addresses within a short jump of its code, so the nearest room serves it best.
 * A stack grows with no system call, and needs its room from the start. */
static uint64_t hint_outside_reserved(const struct space *space, uint64_t hint, uint64_t length,
                                      uint64_t flags) {
    uint64_t growth = flags & MAP_GROWSDOWN ? MIN(page_floor(space_stack_reach(space)), hint) : 0;
    uint64_t start = hint - growth;
    if (!space_is_reserved(space, start, hint + length))
        return hint;
    struct range bounds = {user_space.start,
                           flags & MAP_32BIT ? second_gigabyte.end : user_space.end};
    uint64_t room = space_find_room_near(space, start, growth + length, bounds);
    return room ? room + growth : 0;
}

int addresses_enter_mmap(struct thread *thread) {
    uint64_t *hint = &thread->call.issued.arguments[0], length = thread->call.made.arguments[1];
    uint64_t flags = thread->call.made.arguments[3];
    struct range wanted = range_of(page_floor(*hint), length);
    if (flags & MAP_FIXED_NOREPLACE)
        return holds_only_bystanders(thread, wanted) ? make_way_or_refuse(thread, *hint, length)
                                                     : 0;
    if (flags & MAP_FIXED)
        return make_way_or_refuse(thread, *hint, length);
    if (!wanted.start || wanted.end > user_space.end)
        return 0;
    /* Whoever hints at the low range means that very place. Higher hints are mostly drawn at
     * random, and not worth a slower layout. */
    if (is_free(thread, wanted))
        TRY((wanted.start < USUAL_END ? vacate_range : vacate_unused)(thread->task, wanted));
    *hint = hint_outside_reserved(thread->task->space, wanted.start, page_ceiling(length), flags);
    return 0;
}

/* Takes back a mapping for which there is no room beside itself, and makes it again elsewhere. */
static int make_again(struct thread *thread, uint64_t length) {
    struct task *task = thread->task;
    struct syscall_call again = thread->call.issued;
    bool remaps = again.number == SYS_mremap;
    uint64_t start = thread->call.made.result, source = again.arguments[0];
    uint64_t kept = remaps ? MIN(page_ceiling(again.arguments[1]), length) : 0;
    if (kept < length)
        TRY(INJECT_STATUS(task, SYS_munmap, start + kept, length - kept));
    if (kept && start != source)
        TRY(INJECT_STATUS(task, SYS_mremap, start, kept, kept, MREMAP_MAYMOVE | MREMAP_FIXED,
                          source));
    uint64_t room = space_find_room(task->space, USUAL_END, ZONE_START, length);
    again.arguments[remaps ? 4 : 0] = room;
    again.arguments[3] |= remaps ? MREMAP_FIXED : MAP_FIXED;
    int64_t result = room ? inject_call(task, (int)again.number, again.arguments) : -ENOMEM;
    return result == -ESRCH ? -ESRCH : call_return(thread, result);
}

/* The kernel knows only of what is mapped, and puts a mapping in the rest of a reserved range once
 * all above that is taken. */
static int move_out_of_reserved(struct thread *thread, uint64_t length) {
    struct task *task = thread->task;
    uint64_t start = thread->call.made.result;
    if (call_failed(thread) || !is_reserved(thread, range_of(start, length)))
        return 0;
    uint64_t scratch = task->space->layout.scratch, used = task->space->scratch_bytes;
    bool is_in_scratch = start - scratch < SCRATCH_ROOM;
    uint64_t room = space_find_room(task->space, USUAL_END,
                                    is_in_scratch ? scratch : MIN(start, ZONE_START), length);
    if (room)
        TRY(INJECT_STATUS(task, SYS_mremap, start, length, length, MREMAP_MAYMOVE | MREMAP_FIXED,
                          room));
    TRY(room ? call_return(thread, (int64_t)room) : make_again(thread, length));
    if (is_in_scratch) /* Or every later mapping would come here first. It may fail. */
        INJECT(task, SYS_mmap, scratch + used, SCRATCH_ROOM - used, PROT_NONE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1);
    return 0;
}

int addresses_leave_mmap(struct thread *thread) {
    const struct syscall_call *call = &thread->call.made;
    if (call->result == -ENOMEM && (call->arguments[3] & (MAP_32BIT | MAP_FIXED)) == MAP_32BIT &&
        is_reserved(thread, second_gigabyte)) {
        TRY(vacate_range(thread->task, second_gigabyte));
        int64_t result = inject_call(thread->task, SYS_mmap, thread->call.issued.arguments);
        TRY(result == -ESRCH ? -ESRCH : call_return(thread, result));
    }
    return move_out_of_reserved(thread, page_ceiling(call->arguments[1]));
}

int addresses_enter_mremap(struct thread *thread) {
    enum { SOURCE, LENGTH, NEW_LENGTH, FLAGS, TARGET };
    const uint64_t *arguments = thread->call.made.arguments;
    if (is_reserved(thread, range_of(arguments[SOURCE], PAGE_BYTES)))
        return call_skip(thread, -EFAULT);
    /* The source can have holes, and a mapping that must stay in place needs room to grow. */
    uint64_t reach =
        MAX(arguments[LENGTH], arguments[FLAGS] & MREMAP_MAYMOVE ? 0 : arguments[NEW_LENGTH]);
    TRY(make_way_or_refuse(thread, arguments[SOURCE], reach));
    if (thread->call.course == COURSE_SKIPPED || !(arguments[FLAGS] & MREMAP_FIXED))
        return 0;
    TRY(make_way_or_refuse(thread, arguments[TARGET], arguments[NEW_LENGTH]));
    return is_reserved(thread, range_of(arguments[SOURCE], reach)) ? call_skip(thread, -EFAULT) : 0;
}

int addresses_leave_mremap(struct thread *thread) {
    return move_out_of_reserved(thread, page_ceiling(thread->call.made.arguments[2]));
}

static struct range range_of_call(const struct thread *thread) {
    return range_of(thread->call.made.arguments[0], thread->call.made.arguments[1]);
}

bool addresses_meet_hole(const struct thread *thread) {
    struct range range = range_of_call(thread);
    if (thread->call.made.number == SYS_munmap && range.end > user_space.end)
        return false;
    return is_reserved(thread, range) || has_bystander(thread, range);
}

void addresses_end_at_hole(struct thread *thread) {
    struct range range = range_of_call(thread), hole;
    if (layout_find_reserved(&thread->task->space->layout, range.start, range.end, &hole))
        thread->call.issued.arguments[1] = MAX(hole.start, range.start) - range.start;
}

/* With no length, the call only has its other arguments checked. It is made afterwards. */
int addresses_enter_sweep(struct thread *thread) {
    if (addresses_meet_hole(thread))
        thread->call.issued.arguments[1] = 0;
    return 0;
}

int addresses_leave_sweep(struct thread *thread, void (*note)(struct thread *, struct range)) {
    const struct syscall_call *call = &thread->call.made;
    struct range rest = range_of_call(thread);
    bool unmaps = call->number == SYS_munmap;
    if (thread->call.phase == CALL_BUFFERED ||
        thread->call.issued.arguments[1] == call->arguments[1]) {
        note(thread, rest);
        return 0;
    }
    if (call->result != (unmaps ? -EINVAL : 0))
        return 0;
    while (rest.start < rest.end) {
        struct range module = find_bystander(thread->task->space, rest);
        int64_t result = vacate_call_around(
            thread->task,
            (struct injected_call){call->number,
                                   {rest.start, module.start - rest.start, call->arguments[2]}});
        TRY(result == -ESRCH ? -ESRCH : call_return(thread, result));
        note(thread, (struct range){rest.start, module.start});
        if (result < 0 && (unmaps || result != -ENOMEM))
            return 0;
        rest.start = module.end;
    }
    return call_return(thread, unmaps ? 0 : -ENOMEM);
}
