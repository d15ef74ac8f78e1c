/* Follows calls of the functions that have a role. A call lasts while its return address is on the
 * stack. */
#include "base/alloc.h"
#include "report/races/detector.h"
#include "tracee/memory.h"

static void update_conduct(struct runner *runner) {
    size_t count = runner->calls.count;
    runner->conduct = count > 0 ? runner->calls.items[count - 1].role->conduct : CONDUCT_USUAL;
}

static uint64_t operand_of(const struct open_call *call, enum role_operand operand,
                           uint64_t result) {
    if (operand >= OPERAND_FIRST && operand <= OPERAND_THIRD)
        return call->arguments[operand - OPERAND_FIRST];
    if (operand == OPERAND_PRODUCT)
        return call->arguments[0] * call->arguments[1];
    if (operand == OPERAND_ONE_IF_ROOM)
        return call->arguments[1] > 0;
    return operand == OPERAND_ONE ? 1 : result;
}

static struct heap_block *block_at(struct view *view, tracee_address start) {
    uint64_t number = map_get(&view->blocks_by_start, start);
    return number ? &view->blocks.items[number - 1] : NULL;
}

static void allocate(struct detector *detector, const struct open_call *call, tracee_address start,
                     uint64_t size) {
    struct view *view = detector->runner->view;
    if (!start || !space_permits(view->shadow.space, start, size, 0))
        return;
    struct heap_block *block = block_at(view, start);
    if (!block) {
        block = vec_extend(&view->blocks, 1);
        map_put(&view->blocks_by_start, start, view->blocks.count);
    }
    *block = (struct heap_block){start, size, ++detector->allocations, .allocation = call->caller};
    shadow_clear(&view->shadow, start, size);
    findings_forget(detector, start, size);
}

static void release_block(struct detector *detector, const struct open_call *call) {
    struct heap_block *block = block_at(detector->runner->view, call->arguments[0]);
    if (!block)
        return;
    if (call->caller.site)
        check_range(detector, call->caller, block->start, block->size, RANGE_FREED);
    block->is_freed = true;
}

/* The program may now use the slack at the block's end. */
static void extend_block(struct view *view, tracee_address start, uint64_t size) {
    struct heap_block *block = block_at(view, start);
    if (!block || block->is_freed || size <= block->size ||
        !space_permits(view->shadow.space, start, size, 0))
        return;
    uint64_t cleared = (block->size + WORD_BYTES - 1) / WORD_BYTES * WORD_BYTES;
    if (size > cleared)
        shadow_clear(&view->shadow, start + cleared, size - cleared);
    block->size = size;
}

static void touch_operands(struct detector *detector, const struct open_call *call,
                           uint64_t result) {
    const struct role *role = call->role;
    uint64_t length = operand_of(call, role->length, result);
    if (!call->caller.site)
        return;
    for (size_t i = 0; i < ARRAY_LENGTH(role->reads) && role->reads[i]; i++)
        check_range(detector, call->caller, operand_of(call, role->reads[i], 0), length,
                    RANGE_READ);
    if (role->writes)
        check_range(detector, call->caller, operand_of(call, role->writes, 0), length,
                    RANGE_WRITTEN);
}

/* Readers do not order each other, so they acquire from a clock that only writers release to. The
 * other is in the words that waiters look at, since a trace may begin inside a wait. */
static void use_lock(struct detector *detector, const struct open_call *call) {
    struct runner *runner = detector->runner;
    struct actor *actor = runner->actor;
    struct sync_word *writers = check_sync_word(detector, call->arguments[0]);
    struct vector_clock *all = check_sync_clock(detector, call->arguments[0] + WORD_BYTES);
    if (call->role->lock == LOCK_UNLOCK) {
        actor_release(actor, all);
        actor_release(actor,
                      check_sync_clock(detector, call->arguments[0] + WORD_BYTES + HALF_BYTES));
        if (writers->writer == actor || runner->read_locks == 0)
            actor_release(actor, writers->clocks);
        else
            runner->read_locks--;
        return;
    }
    bool writes = call->role->lock == LOCK_TO_WRITE;
    actor_acquire(actor, writes ? all : writers->clocks);
    writers->writer = writes ? actor : NULL;
    runner->read_locks += !writes;
}

static void begin_call(struct detector *detector, const struct open_call *call) {
    const struct role *role = call->role;
    if (call->caller.site)
        call->caller.site->callee = role;
    if (role->frees)
        release_block(detector, call);
    if (role->lock == LOCK_UNLOCK)
        use_lock(detector, call);
    if (role->length != OPERAND_RESULT)
        touch_operands(detector, call, 0);
}

/* The task has run on since, and may have overwritten the pointer. */
static tracee_address find_stored_block(struct detector *detector, const struct open_call *call) {
    tracee_address start = call->inner_result;
    if (!space_find(detector->task->space, start) || start & (call->arguments[1] - 1))
        memory_read(detector->task, call->arguments[0], &start, sizeof start);
    return start;
}

static void end_call(struct detector *detector, const struct open_call *call, uint64_t result) {
    const struct role *role = call->role;
    tracee_address start = role->allocates == OPERAND_RESULT ? result : 0;
    if (role->allocates == OPERAND_STORED && (uint32_t)result == 0)
        start = find_stored_block(detector, call);
    if (role->allocates)
        allocate(detector, call, start, operand_of(call, role->length, result));
    if (role->measures)
        extend_block(detector->runner->view, call->arguments[0], result);
    if (role->lock && role->lock != LOCK_UNLOCK && (uint32_t)result == 0)
        use_lock(detector, call);
    if (role->length == OPERAND_RESULT)
        touch_operands(detector, call, result);
}

/* For those that an exception or a longjmp has left. */
static void drop_calls_below(struct runner *runner, tracee_address stack) {
    while (runner->calls.count > 0 && runner->calls.items[runner->calls.count - 1].stack < stack) {
        runner->calls.count--;
        update_conduct(runner);
    }
}

void library_call(struct detector *detector, const struct access_note *note) {
    struct runner *runner = detector->runner;
    tracee_address stack = note->stack - (note->kind == NOTE_CALL ? sizeof(uint64_t) : 0);
    drop_calls_below(runner, note->stack);
    const struct role *outer =
        runner->calls.count > 0 ? runner->calls.items[runner->calls.count - 1].role : NULL;
    if (outer && (outer->length || outer->frees)) /* It stands for all that it calls. */
        return;
    struct site *from = detector_site(detector, runner->view, note->pc);
    struct site *to = detector_site(detector, runner->view, note->value);
    /* A PLT entry, and the loader's code behind it, only pass the call on. */
    bool passes_on = note->kind == NOTE_JUMP && (from->is_stub || !code_is_checked(from->kind));
    if (!passes_on && from->kind != CODE_C_LIBRARY &&
        (to->is_stub || code_is_checked(from->kind) || from->file != to->file)) {
        runner->latest_call.caller = (struct occasion){from, runner->actor, runner->actor->now};
        runner->stack = runner->latest_call.stack = stack;
    }
    const struct role *role = to->role;
    if (!role || (!runner->conduct && !role->allocates))
        return;
    struct open_call call = {
        role, stack, .arguments = {note->arguments[0], note->arguments[1], note->arguments[2]}};
    if (runner->latest_call.stack == stack && runner->conduct)
        call.caller = runner->latest_call.caller;
    begin_call(detector, &call);
    vec_push(&runner->calls, call);
    update_conduct(runner);
}

void library_return(struct detector *detector, const struct access_note *note) {
    struct runner *runner = detector->runner;
    if (runner->latest_call.stack <= note->stack)
        runner->latest_call.stack = 0;
    drop_calls_below(runner, note->stack);
    while (runner->calls.count > 0 &&
           runner->calls.items[runner->calls.count - 1].stack == note->stack) {
        struct open_call call = runner->calls.items[--runner->calls.count];
        update_conduct(runner);
        end_call(detector, &call, note->value);
    }
    if (runner->calls.count > 0)
        runner->calls.items[runner->calls.count - 1].inner_result = note->value;
}

void library_enter_handler(struct runner *runner, tracee_address stack) {
    static const struct role handler = {.conduct = CONDUCT_USUAL};
    vec_push(&runner->calls, {&handler, .stack = stack});
    update_conduct(runner);
}
