/* call_stack.h: follows one thread's trail, counts its passages, and keeps its call stack.
 *
 * A frame lasts for as long as its return address is on the program's stack, however it leaves. The
 * function on top is always the one whose code runs, so a tail call replaces its caller. */
#pragma once

#include "report/profile/passage.h"

struct frame {
    tracee_address slot;    /* The address of the return address. */
    struct passage *call;   /* NULL for the kernel's. */
    struct call_node *node; /* Where a return leads. */
};

/* Frames that were left with no return, for the threads of one process. A coroutine comes back to
 * them. Start with all zeros. */
struct dormant_frames {
    unsigned users;
    struct map by_slot;            /* Of the innermost. */
    struct goroutines *goroutines; /* Or NULL. */
};

struct call_stack {
    struct call_tree *tree;
    uint64_t weight;       /* 1 while the thread's instructions count, else 0. */
    bool counts_transfers; /* The targets of indirect calls and jumps. */

    struct call_node *node;
    VEC(struct frame) frames; /* The first is never left. */
    struct dormant_frames *dormant;
    /* The last passage, whose exit is still to be followed, and rsp before that. */
    struct passage *pending;
    tracee_address pending_stack;
    /* While a handler runs on a stack above the thread's own: its lowest address, and its frames.
     */
    tracee_address handler_floor;
    size_t handler_depth;
    tracee_address left_goroutine; /* The innermost slot of the one that it last left. */
};

/* Empties the stack, for a thread that starts in the program `root`. It shares dormant frames with
 * `sibling`, if that is not NULL. */
void call_stack_start(struct call_stack *stack, struct call_node *root,
                      const struct call_stack *sibling);
void call_stack_copy_frames(struct call_stack *stack, const struct call_stack *original);
void call_stack_free(struct call_stack *stack);

/* Follows the notes from `first` up to `end`. Returns false if the program has damaged them. */
bool call_stack_follow(struct call_stack *stack, const struct trail_notes *notes, size_t first,
                       size_t end);

/* Follows one note, which is slower. */
void call_stack_take(struct call_stack *stack, struct passage *passage, tracee_address rsp);

/* Whether taking `to` would involve no frame but the top one, and no dormant ones. It is for a
 * stack with no `handler_floor`. */
bool call_stack_is_ordinary(const struct call_stack *stack, const struct passage *to);

/* Says where the thread is when no passage has: `place` is one of no instructions. */
void call_stack_arrive(struct call_stack *stack, struct passage *place);

struct handler_entry {
    tracee_address interrupted_stack, stack; /* rsp before and after. */
    tracee_address alternate_stack; /* The lowest address of the thread's, if it has one. */
    struct function *handler, *restorer;
};

void call_stack_enter_handler(struct call_stack *stack, const struct handler_entry *entry);

/* For rt_sigreturn, called with `rsp`. */
void call_stack_leave_handler(struct call_stack *stack, tracee_address rsp);
