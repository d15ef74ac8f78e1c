#include "report/profile/call_stack.h"

#include <string.h>

#include "base/alloc.h"
#include "report/profile/goroutines.h"

enum { WORD = sizeof(uint64_t) };

struct dormant {
    size_t count;
    struct frame frames[];
};

void call_stack_free(struct call_stack *stack) {
    vec_free(&stack->frames);
    struct dormant_frames *dormant = stack->dormant;
    if (!dormant || --dormant->users > 0)
        return;
    for (size_t i = 0; i < dormant->by_slot.capacity; i++)
        free((void *)dormant->by_slot.slots[i].value);
    map_free(&dormant->by_slot);
    goroutines_free(dormant->goroutines);
    free(dormant);
}

void call_stack_start(struct call_stack *stack, struct call_node *root,
                      const struct call_stack *sibling) {
    call_stack_free(stack);
    stack->node = root;
    stack->pending = NULL;
    stack->handler_floor = 0;
    stack->dormant = sibling ? sibling->dormant : alloc_zeroed(sizeof *stack->dormant);
    stack->dormant->users++;
    vec_push(&stack->frames, (struct frame){UINT64_MAX, NULL, root});
}

static void append(struct call_stack *stack, const struct frame *frames, size_t count) {
    memcpy(vec_extend(&stack->frames, count), frames, count * sizeof *frames);
}

void call_stack_copy_frames(struct call_stack *stack, const struct call_stack *original) {
    append(stack, original->frames.items + 1, original->frames.count - 1);
    stack->node = original->node;
    stack->handler_floor = original->handler_floor;
    stack->handler_depth = original->handler_depth;
}

static struct frame *top(const struct call_stack *stack) {
    return &stack->frames.items[stack->frames.count - 1];
}

static void truncate_to(struct call_stack *stack, size_t depth) {
    stack->node = stack->frames.items[depth].node;
    stack->frames.count = depth;
    if (depth <= stack->handler_depth)
        stack->handler_floor = 0;
}

/* Suspends the frames whose return addresses lie below `slot`. */
static void suspend_below(struct call_stack *stack, tracee_address slot) {
    if (slot + WORD < stack->handler_floor)
        truncate_to(stack, stack->handler_depth);
    size_t depth = stack->frames.count;
    while (depth > 1 && stack->frames.items[depth - 1].slot < slot)
        depth--;
    size_t count = stack->frames.count - depth;
    if (count == 0)
        return;
    struct map *by_slot = &stack->dormant->by_slot;
    struct dormant *dormant =
        alloc_checked(realloc(map_get_pointer(by_slot, top(stack)->slot),
                              sizeof *dormant + count * sizeof(struct frame)));
    dormant->count = count;
    memcpy(dormant->frames, stack->frames.items + depth, count * sizeof(struct frame));
    map_put_pointer(by_slot, top(stack)->slot, dormant);
    truncate_to(stack, depth);
}

static bool returns_to(const struct frame *frame, tracee_address pc) {
    return frame->call && frame->call->end_pc == pc;
}

/* Takes up the frames that were suspended in a call that returns through `slot` to `pc`. */
static void resume_dormant(struct call_stack *stack, tracee_address slot, tracee_address pc) {
    struct dormant *dormant = map_get_pointer(&stack->dormant->by_slot, slot);
    if (!dormant || !returns_to(&dormant->frames[dormant->count - 1], pc))
        return;
    map_remove(&stack->dormant->by_slot, slot);
    suspend_below(stack, dormant->frames[0].slot + 1);
    append(stack, dormant->frames, dormant->count);
    free(dormant);
}

static bool has_frame(const struct call_stack *stack, tracee_address slot) {
    const struct frame *frame = top(stack);
    while (frame->slot < slot)
        frame--;
    return frame->slot == slot;
}

/* The thread goes on at `pc` as if it had returned through `slot`. */
static void unwind(struct call_stack *stack, tracee_address slot, tracee_address pc) {
    if (!has_frame(stack, slot))
        resume_dormant(stack, slot, pc);
    suspend_below(stack, slot);
    if (top(stack)->slot != slot || stack->frames.count == 1)
        return;
    if (returns_to(top(stack), pc))
        top(stack)->call->returns += stack->weight;
    truncate_to(stack, stack->frames.count - 1);
}

static inline struct call_node *node_under(struct call_tree *tree, struct call_node *parent,
                                           struct passage *to) {
    if (!to->entered || to->entered->parent != parent)
        to->entered = call_tree_child(tree, parent, to->function);
    return to->entered;
}

static void replace_top(struct call_stack *stack, struct passage *to) {
    stack->node =
        node_under(stack->tree, stack->node->parent ? stack->node->parent : stack->node, to);
}

static void follow_call(struct call_stack *stack, struct passage *from, tracee_address rsp,
                        struct passage *to) {
    if (from->switches_stack) {
        goroutines_leave(stack, from->function);
    } else if (top(stack)->slot < rsp) { /* The program has dropped a return address. */
        suspend_below(stack, rsp);
        replace_top(stack, from);
    }
    vec_push(&stack->frames, (struct frame){rsp - WORD, from, stack->node});
    stack->node = node_under(stack->tree, stack->node->base, to);
    to->calls += stack->weight;
}

/* longjmp, exceptions and some switches between coroutines end in an indirect jump. */
static inline bool jump_may_unwind(const struct call_stack *stack, const struct frame *frame,
                                   const struct call_node *node, tracee_address rsp,
                                   const struct passage *to) {
    return frame->slot < rsp || rsp < stack->handler_floor ||
           (to->function != node->function && !to->is_entry);
}

static void enter_function(struct call_stack *stack, struct passage *to) {
    if (stack->node->function != to->function) {
        replace_top(stack, to);
        to->calls += to->is_entry ? stack->weight : 0;
    }
}

/* Counts the rest of a stretch that falls into other functions, and returns its last passage. */
static struct passage *follow_rest(struct call_stack *stack, struct passage *passage) {
    while (passage->exit == PASSAGE_GOES_ON) {
        passage = passage->rest;
        enter_function(stack, passage);
        passage->count += stack->weight;
        stack->node->self += passage->instructions * stack->weight;
    }
    return passage;
}

/* `rsp` is as it was before the exit of `from`, which may be NULL. */
static void arrive(struct call_stack *stack, struct passage *from, tracee_address rsp,
                   struct passage *to) {
    from = from ? follow_rest(stack, from) : NULL;
    int exit = from ? from->exit : STRETCH_JUMPS;
    if (stack->counts_transfers &&
        (exit == STRETCH_CALLS_INDIRECTLY || exit == STRETCH_JUMPS_INDIRECTLY))
        passage_transfer(from, to)->count += stack->weight;
    if (exit == STRETCH_RETURNS)
        unwind(stack, rsp, to->pc);
    else if (exit == STRETCH_CALLS || exit == STRETCH_CALLS_INDIRECTLY)
        follow_call(stack, from, rsp, to);
    else if (exit == STRETCH_JUMPS_INDIRECTLY && from->switches_stack) {
        if (goroutines_resume(stack, rsp - WORD, to))
            unwind(stack, rsp - WORD, to->pc);
    } else if (exit == STRETCH_JUMPS_INDIRECTLY &&
               jump_may_unwind(stack, top(stack), stack->node, rsp, to))
        unwind(stack, rsp - WORD, to->pc);
    enter_function(stack, to);
}

void call_stack_arrive(struct call_stack *stack, struct passage *place) {
    arrive(stack, stack->pending, stack->pending_stack, place);
    stack->pending = NULL;
}

bool call_stack_is_ordinary(const struct call_stack *stack, const struct passage *to) {
    tracee_address rsp = stack->pending_stack;
    int exit = stack->pending ? stack->pending->exit : STRETCH_JUMPS;
    if (stack->pending && stack->pending->switches_stack)
        return false;
    if (exit == STRETCH_RETURNS)
        return top(stack)->slot == rsp && stack->frames.count > 1;
    if (exit == STRETCH_JUMPS_INDIRECTLY)
        return !jump_may_unwind(stack, top(stack), stack->node, rsp, to);
    return !stretch_exit_has_stack(exit) || top(stack)->slot >= rsp;
}

void call_stack_take(struct call_stack *stack, struct passage *passage, tracee_address rsp) {
    arrive(stack, stack->pending, stack->pending_stack, passage);
    passage->count += stack->weight;
    stack->node->self += passage->instructions * stack->weight;
    stack->pending = follow_rest(stack, passage);
    stack->pending_stack = rsp;
}

/* Notes are taken a batch at a time, in two passes: a branch on each note would be mispredicted as
 * often as the program's own. */
enum { BATCH = 512 };

struct batch {
    struct passage *passages[BATCH + 1]; /* From 1. */
    /* The first note, and each after a passage that may turn, with the instructions before it. */
    struct turn {
        uint32_t note, instructions;
    } turns[BATCH + 2];
    size_t count, turn_count;
};

/* Inlined, its loop would run out of registers. */
static __attribute__((noinline)) void count_batch(const struct trail_notes *notes, size_t first,
                                                  size_t end, uint64_t weight,
                                                  struct batch *batch) {
    const uint32_t *ids = notes->ids + first;
    const struct trail_table *tables = notes->tables;
    size_t count = end - first < BATCH ? end - first : BATCH, done = 0, turns = 1;
    uint32_t instructions = 0;
    for (struct passage *passage; done < count && (passage = trail_look_up(tables, ids[done]));) {
        batch->passages[++done] = passage;
        passage->count += weight;
        instructions += passage->instructions;
        batch->turns[turns] = (struct turn){done, instructions};
        turns += passage->may_turn;
    }
    batch->turn_count = turns - (batch->turns[turns - 1].note == done);
    batch->count = done;
}

/* Does what `arrive` would for as many turns as are ordinary, and returns the next. With the
 * stack's top in memory, each turn would wait for the last one's store. */
static __attribute__((noinline)) const struct turn *follow_ordinary(struct call_stack *stack,
                                                                    const tracee_address *stacks,
                                                                    const struct batch *batch,
                                                                    const struct turn *turn) {
    const uint64_t weight = stack->weight;
    const struct turn *end = batch->turns + batch->turn_count;
    const struct frame *last_frame = stack->frames.items + stack->frames.capacity - 1;
    struct frame *frame = top(stack);
    struct call_node *node = stack->node;
    for (; turn < end; turn++) {
        struct passage *from = batch->passages[turn->note], *to = batch->passages[turn->note + 1];
        tracee_address rsp = stacks[turn->note - 1];
        if (from->exit == STRETCH_RETURNS) {
            if (frame->slot != rsp || !returns_to(frame, to->pc) ||
                frame->node->function != to->function)
                break;
            frame->call->returns += weight;
            node = frame->node;
            frame--;
        } else if (from->exit == STRETCH_CALLS ||
                   (from->exit == STRETCH_CALLS_INDIRECTLY && !stack->counts_transfers)) {
            if (frame->slot < rsp || frame == last_frame || from->switches_stack)
                break;
            *++frame = (struct frame){rsp - WORD, from, node};
            node = node_under(stack->tree, node->base, to);
            to->calls += weight;
        } else if (stretch_exit_has_stack(from->exit) &&
                   (from->exit != STRETCH_JUMPS_INDIRECTLY || stack->counts_transfers ||
                    from->switches_stack || jump_may_unwind(stack, frame, node, rsp, to))) {
            break;
        } else if (node->function != to->function) {
            node = node_under(stack->tree, node->parent, to);
            to->calls += to->is_entry * weight;
        }
        node->self += (turn[1].instructions - turn->instructions) * weight;
    }
    stack->frames.count = frame - stack->frames.items + 1;
    stack->node = node;
    return turn;
}

static void follow_batch(struct call_stack *stack, const tracee_address *stacks,
                         const struct batch *batch) {
    for (const struct turn *turn = batch->turns; turn < batch->turns + batch->turn_count;) {
        arrive(stack, turn->note ? batch->passages[turn->note] : stack->pending,
               turn->note ? stacks[turn->note - 1] : stack->pending_stack,
               batch->passages[turn->note + 1]);
        stack->node->self += (turn[1].instructions - turn->instructions) * stack->weight;
        turn = follow_ordinary(stack, stacks, batch, turn + 1);
    }
    stack->pending = follow_rest(stack, batch->passages[batch->count]);
    stack->pending_stack = stacks[batch->count - 1];
}

bool call_stack_follow(struct call_stack *stack, const struct trail_notes *notes, size_t first,
                       size_t end) {
    static _Thread_local struct batch batch; /* Its first turn stays zero. */
    for (; first < end; first += batch.count) {
        count_batch(notes, first, end, stack->weight, &batch);
        if (batch.count > 0)
            follow_batch(stack, notes->stacks + first, &batch);
        else if (!trail_describe(notes, notes->ids[first]))
            return false;
    }
    return true;
}

/* As if the interrupted function called the handler, and then the code that it returns to. */
void call_stack_enter_handler(struct call_stack *stack, const struct handler_entry *entry) {
    if (entry->stack > entry->interrupted_stack && !stack->handler_floor) {
        stack->handler_floor = entry->alternate_stack;
        stack->handler_depth = stack->frames.count;
    }
    struct call_node *base = stack->node->base;
    struct frame frames[] = {
        {entry->stack + WORD, NULL, stack->node},
        {entry->stack, NULL, call_tree_child(stack->tree, base, entry->restorer)},
    };
    append(stack, frames, ARRAY_LENGTH(frames));
    stack->node = call_tree_child(stack->tree, base, entry->handler);
    entry->handler->calls += stack->weight;
}

void call_stack_leave_handler(struct call_stack *stack, tracee_address rsp) {
    unwind(stack, rsp, 0);
}
