#include "record/files/guards.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/shelf.h"
#include "engine/hot_places.h"
#include "record/events/draft.h"
#include "record/files/attachers.h"
#include "tracee/inject.h"
#include "tracee/procfs.h"
#include "tracee/shield.h"
#include "translate/operands.h"

static int protect(struct task *task, bool enforce) {
    struct injected_call calls[MOST_INJECTED_CALLS];
    struct range hull = {0};
    size_t count = 0;
    space_each_outside (view, task->space) {
        /* One with no rights may be given some. */
        hull = (struct range){hull.end ? MIN(hull.start, view->start) : view->start,
                              MAX(hull.end, view->end)};
        if (!view->withheld)
            continue;
        calls[count++] = (struct injected_call){
            SYS_mprotect,
            {view->start, view->end - view->start, enforce ? PROT_NONE : view->withheld}};
        if (count == MOST_INJECTED_CALLS) {
            TRY((int)inject_calls(task, calls, count));
            count = 0;
        }
    }
    task->space->guarded = enforce ? hull : (struct range){0};
    return (int)inject_calls(task, calls, count);
}

int guards_lift(struct thread *thread) {
    TRY(hot_places_close_windows(thread->task));
    return guards_are_in_force(thread) ? protect(thread->task, false) : 0;
}

int guards_enforce(struct thread *thread) {
    struct recorder *recorder = thread->recorder;
    if (!recorder->writer)
        return guards_lift(thread);
    if (!recorder->has_outside_memory || guards_are_in_force(thread))
        return 0;
    bool follows_instruction = thread->task->stop == TASK_SIGNALLED;
    if (!thread->tracing.traps.watchpoints.count) /* They would miss an access through a window. */
        TRY(hot_places_open_windows(thread->task));
    TRY(protect(thread->task, true));
    /* From inside a call nobody could tell that a pending signal has come ahead of any code. */
    if (!follows_instruction && guards_are_in_force(thread) &&
        thread->task->stop == TASK_CALL_ENTRY)
        TRY(task_cancel_call(thread->task));
    thread->task->space->guardings += guards_are_in_force(thread);
    return 0;
}

int guards_end_turn(struct thread *thread) {
    bool can_inject = thread->state == THREAD_READY && thread->call.phase != CALL_INTERRUPTED;
    return can_inject ? guards_lift(thread) : 0;
}

int guards_follow_sleep(struct thread *thread) {
    struct call *call = &thread->call;
    bool met_guards = call->guardings != thread->task->space->guardings;
    if (!met_guards || !call->may_block || syscall_interrupted(call->made.result))
        return 0;
    call->woken = true;
    if (call->made.result == -EFAULT)
        call->made.result = -SYSCALL_ERESTARTNOINTR;
    return guards_lift(thread);
}

/* Maps all of the object into the supervisor, or returns MAP_FAILED. */
static char *map_own_view(const struct file_object *file, uint64_t size) {
    if (file->device == SEGMENT_DEVICE)
        return shmat((int)file->inode, NULL, 0);
    AUTO_CLOSE int kept = file->shelved >= 0 ? shelf_open(file->shelved, O_RDONLY) : -1;
    AUTO_CLOSE int fd = kept >= 0 ? procfs_open(getpid(), O_RDWR, "fd/%d", kept) : -1;
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
}

void guards_release_lock(struct thread *thread, tracee_address address, pid_t owner) {
    const struct mapping *view = space_find(thread->task->space, address);
    if (thread->task->stop != TASK_EXITING || !guards_are_in_force(thread) || !view ||
        !view->shared || !(view->withheld & PROT_WRITE) || address % sizeof(uint32_t))
        return;
    const struct file_object *file = (struct file_object *)view->object;
    uint64_t offset = view->offset + address - view->start;
    bool is_segment = file->device == SEGMENT_DEVICE;
    char *memory = !is_segment || attachers_share_namespace(thread->recorder, file)
                       ? map_own_view(file, view->object->size)
                       : MAP_FAILED;
    if (memory == MAP_FAILED)
        return;
    if (offset < view->object->size) {
        _Atomic uint32_t *word = (void *)(memory + offset);
        uint32_t seen = *word;
        while (
            (pid_t)(seen & FUTEX_TID_MASK) == owner &&
            !atomic_compare_exchange_weak(word, &seen, (seen & FUTEX_WAITERS) | FUTEX_OWNER_DIED))
            continue;
        syscall(SYS_futex, word, FUTEX_WAKE, 1);
    }
    munmap(memory, view->object->size);
}

static const struct mapping *find_unguarded(const struct space *space) {
    space_each_outside (view, space)
        if (view->protection)
            return view;
    return NULL;
}

int guards_review(struct thread *thread) {
    struct recorder *recorder = thread->recorder;
    const struct mapping *view;
    while (recorder->has_outside_memory && recorder->writer &&
           (view = find_unguarded(thread->task->space))) {
        if (view->protection & PROT_EXEC) {
            AUTO_FREE char *cause = alloc_printf(
                "the program has code in %s, which can change from outside the recording",
                view->object->name);
            draft_cut_trace_short(recorder, cause);
            return 0;
        }
        TRY(guards_lift(thread));
        draft_begin(thread, TRACEFMT_EVENT_PREEMPTION, TRACEFMT_REACH_NOWHERE);
        DRAFT(recorder, PROTECT,
              .protect = {view->start, view->end - view->start, PROT_NONE, view->protection});
        TRY(draft_commit(recorder));
    }
    return 0;
}

bool guards_explain(struct thread *thread, const struct stop *stop) {
    if (!guards_are_in_force(thread) || stop->kind != STOP_FAULT ||
        stop->signal.si_signo != SIGSEGV || stop->signal.si_code != SEGV_ACCERR)
        return false;
    const struct mapping *view = space_find(thread->task->space, (uintptr_t)stop->signal.si_addr);
    return view && view->withheld;
}

static struct range range_of(const struct instruction *instruction, struct memory_access access,
                             const struct tracefmt_registers *before,
                             const struct tracefmt_registers *after) {
    tracee_address first = access_address(access, before), next = access_address(access, after);
    if (!instruction->repeats)
        return (struct range){first, first + access.size};
    return next >= first ? (struct range){first, next}
                         : (struct range){next + access.size, first + access.size};
}

/* Returns whether all that the instruction may have written is known. */
static bool draft_operands(struct thread *thread, const struct instruction *instruction,
                           const struct tracefmt_registers *before) {
    struct memory_accesses accesses;
    operands_find_accesses(instruction, &accesses);
    vec_each (access, &accesses) {
        if (access->is_scattered)
            return !access->writes;
        struct range range = range_of(instruction, *access, before, &thread->task->registers);
        (access->writes ? draft_memory : draft_outside_memory)(thread, range.start,
                                                               range.end - range.start);
    }
    return true;
}

struct vector_state {
    size_t size;
    uint8_t bytes[VECTOR_STATE_ROOM];
};

static int get_vector_state(const struct task *task, struct vector_state *state) {
    state->size = sizeof state->bytes;
    return task_get_vector_state(task, state->bytes, &state->size);
}

static int step(struct thread *thread, struct stop *stop) {
    AUTO_SHIELD(shield);
    TRY(shield_raise(&shield, thread->task, SHIELD_ALL_SIGNALS));
    TRY(protect(thread->task, false));
    do
        TRY(engine_step(thread->lane->engine, thread->task, stop));
    while (stop->kind == STOP_SIGNAL);
    return 0;
}

int guards_record_access(struct thread *thread, struct stop *stop) {
    struct task *task = thread->task;
    struct vector_state old, new;
    task->registers.flags &= ~(uint64_t)FLAG_RESUME;
    struct tracefmt_registers before = task->registers;
    if (hot_places_note_fault(thread->lane->engine, task, (uintptr_t)stop->signal.si_addr))
        TRY(hot_places_close_windows(task));
    TRY(get_vector_state(task, &old));
    TRY(step(thread, stop));
    TRY(get_vector_state(task, &new));
    bool changed_vectors = memcmp(old.bytes, new.bytes, new.size) != 0;
    /* A string instruction or a gather can fault half way. It then does so again, at once. */
    if (stop->kind == STOP_FAULT && !changed_vectors &&
        memcmp(before.general, task->registers.general, sizeof before.general) == 0)
        return 0;
    stop->kind = STOP_PAUSED;
    struct tracefmt_registers after = task->registers;
    task->registers = before;
    draft_begin(thread, TRACEFMT_EVENT_INSTRUCTION, TRACEFMT_REACH_STOP)->code = TRACEFMT_ACCESS;
    task->registers = after;
    bool is_known = draft_operands(thread, &stop->instruction, &before);
    draft_registers(thread);
    if (changed_vectors)
        TRY(draft_vector_state(thread));
    TRY(draft_commit(thread->recorder));
    if (!is_known)
        draft_cut_trace_short(
            thread->recorder,
            "a scatter instruction has written to memory shared with the outside");
    return 0;
}
