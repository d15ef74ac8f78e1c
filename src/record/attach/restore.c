#include "record/attach/restore.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/error.h"
#include "record/aio/contexts.h"
#include "record/attach/vdso.h"
#include "record/files/guards.h"
#include "record/life/unrecorded.h"
#include "record/signals/sequences.h"
#include "record/state/secrecy.h"
#include "tracee/inject.h"
#include "tracee/memory.h"
#include "tracee/shield.h"

/* Our own traps have made their action the default one. */
static int ignore_traps(struct thread *thread) {
    struct task *task = thread->task;
    const uint64_t action[4] = {(uintptr_t)SIG_IGN};
    tracee_address spare = task_low(task, LOW_SPARE);
    for (uint64_t rest = thread->process->ignored_traps; rest; rest &= rest - 1) {
        TRY(memory_write(task, spare, action, sizeof action));
        TRY(INJECT_STATUS(task, SYS_rt_sigaction, __builtin_ctzll(rest) + 1, spare, 0,
                          sizeof rest));
    }
    return 0;
}

static int lock_future(struct thread *thread) {
    int flags = thread->task->space->future_locks & ~MCL_CURRENT;
    return flags ? INJECT_STATUS(thread->task, SYS_mlockall, flags) : 0;
}

static int release_from_engine(struct thread *thread) {
    return engine_set_free(thread->lane->engine, thread->task);
}

/* Visits the parts of the kernel's mappings that are in reserved ranges. */
static int visit_ours(struct task *task,
                      int (*visit)(struct task *, const struct procfs_mapping *)) {
    AUTO_FREE char *text = procfs_read(task->tid, "maps", NULL);
    struct procfs_mapping mapping;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        if (!procfs_parse_mapping(line, &mapping))
            continue;
        struct procfs_mapping part = mapping;
        for (struct range ours;
             part.start < mapping.end &&
             layout_find_reserved(&task->space->layout, part.start, mapping.end, &ours);
             part.start = part.end) {
            part.start = MAX(ours.start, part.start);
            part.end = MIN(ours.end, mapping.end);
            TRY(visit(task, &part));
        }
    }
    return text ? 0 : procfs_check();
}

static int put_back_if_vdso(struct task *task, const struct procfs_mapping *part) {
    return procfs_is_vdso_part(part) ? vdso_put_back(task, part) : 0;
}

static int put_back_vdso(struct thread *thread) {
    return visit_ours(thread->task, put_back_if_vdso);
}

static int unmap_unless_low(struct task *task, const struct procfs_mapping *part) {
    const struct space *space = task->space;
    if (part->start - space->layout.block < USUAL_END)
        return 0;
    const struct range sides[] = {{part->start, MIN(part->end, space->kept_scratch.start)},
                                  {MAX(part->start, space->kept_scratch.end), part->end}};
    for (const struct range *side = sides; side < sides + ARRAY_LENGTH(sides); side++)
        if (side->start < side->end)
            TRY(INJECT_STATUS(task, SYS_munmap, side->start, side->end - side->start));
    return 0;
}

/* The last call unmaps its own instruction, so nothing may run after it. */
static int unmap_ours(struct thread *thread) {
    struct task *task = thread->task;
    tracee_address block = task->space->layout.block, start = block ?: USUAL_START;
    int status = visit_ours(task, unmap_unless_low);
    struct injected_call last = {SYS_munmap, {start, block + USUAL_END - start}};
    return (int)inject_alone(task, &last) ?: status;
}

/* That takes a task past any stop that would deliver a signal of ours. */
static int clear_stop(struct thread *thread) {
    return inject_alone(thread->task, &(struct injected_call){.number = SYS_getpid}) < 0 ? -ESRCH
                                                                                         : 0;
}

static int clear_watchpoints(struct thread *thread) {
    return task_set_watchpoints(thread->task, (struct watchpoint[DEBUG_SLOTS]){0});
}

int restore_thread(struct thread *thread, bool is_first, bool is_last) {
    enum { EACH, FIRST, LAST };
    static const struct {
        int who;
        int (*run)(struct thread *);
    } steps[] = {
        {EACH, clear_stop},          {EACH, clear_watchpoints}, {EACH, release_from_engine},
        {EACH, sequences_hand_back}, {EACH, ignore_traps},      {FIRST, guards_lift},
        {FIRST, secrecy_restore},    {FIRST, aio_hand_back},    {FIRST, put_back_vdso},
        {FIRST, lock_future},        {LAST, unmap_ours},
    };
    int failure = 0;
    bool has_stubs = inject_has_stubs(thread->task);
    for (size_t i = 0; has_stubs && i < ARRAY_LENGTH(steps); i++) {
        bool is_due = steps[i].who == EACH || (steps[i].who == FIRST ? is_first : is_last);
        int status = is_due ? steps[i].run(thread) : 0;
        failure = status < 0 ? status : failure;
    }
    unrecorded_apply_settings(thread);
    return failure;
}
