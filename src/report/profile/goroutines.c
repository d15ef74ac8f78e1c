#include "report/profile/goroutines.h"

#include <string.h>

#include "base/alloc.h"

/* Every stack is aligned to this, and a move keeps each frame's distance from the top. */
enum { SMALLEST_STACK = 2048 };

struct parked {
    size_t count;
    struct frame frames[];
};

/* The parked goroutines that a move would leave no way to tell apart. */
struct lookalikes {
    size_t count;
    struct parked *sample; /* NULL once their callers have differed. */
};

struct goroutines {
    struct map by_slot; /* Of the innermost frame. One that has been moved may linger. */
    struct map by_look; /* Of lookalikes. */
};

bool goroutines_is_switch(const struct passage *passage) {
    enum go_role role = passage->function->go_role;
    if (passage->exit == STRETCH_CALLS || passage->exit == STRETCH_CALLS_INDIRECTLY)
        /* They make some calls before they switch, but mcall's last is the indirect one. */
        return role == GO_BORROWS_STACK || role == GO_NEEDS_STACK ||
               (role == GO_PARKS && passage->exit == STRETCH_CALLS_INDIRECTLY);
    return role == GO_RESUMES && passage->exit == STRETCH_JUMPS_INDIRECTLY;
}

static const struct frame *innermost(const struct parked *parked) {
    return &parked->frames[parked->count - 1];
}

static uint64_t look_of(tracee_address slot, tracee_address pc) {
    return pc * SMALLEST_STACK + slot % SMALLEST_STACK;
}

static uint64_t look_of_parked(const struct parked *parked) {
    return look_of(innermost(parked)->slot, innermost(parked)->call->end_pc);
}

static size_t size_for(size_t frames) {
    return sizeof(struct parked) + frames * sizeof(struct frame);
}

static bool have_same_calls(const struct parked *a, const struct parked *b) {
    for (size_t i = 0; a->count == b->count && i < a->count; i++)
        if (a->frames[i].node != b->frames[i].node ||
            a->frames[i].slot - a->frames[0].slot != b->frames[i].slot - b->frames[0].slot)
            return false;
    return a->count == b->count;
}

static void add_lookalike(struct goroutines *goroutines, const struct parked *parked) {
    struct lookalikes *alike = map_get_pointer(&goroutines->by_look, look_of_parked(parked));
    if (!alike) {
        alike = alloc_zeroed(sizeof *alike);
        alike->sample = alloc_copy(parked, size_for(parked->count));
        map_put_pointer(&goroutines->by_look, look_of_parked(parked), alike);
    } else if (alike->sample && !have_same_calls(alike->sample, parked)) {
        free(alike->sample);
        alike->sample = NULL;
    }
    alike->count++;
}

static void remove_lookalike(struct goroutines *goroutines, uint64_t look) {
    struct lookalikes *alike = map_get_pointer(&goroutines->by_look, look);
    if (!alike || --alike->count > 0)
        return;
    map_remove(&goroutines->by_look, look);
    free(alike->sample);
    free(alike);
}

static struct goroutines *goroutines_of(const struct call_stack *stack) {
    if (!stack->dormant->goroutines)
        stack->dormant->goroutines = alloc_zeroed(sizeof(struct goroutines));
    return stack->dormant->goroutines;
}

/* Leaves the program's own node, with `function` under it. */
static void start_afresh(struct call_stack *stack, struct function *function) {
    stack->frames.count = 1;
    stack->handler_floor = 0;
    stack->node = call_tree_child(stack->tree, stack->frames.items[0].node, function);
}

void goroutines_leave(struct call_stack *stack, struct function *switcher) {
    size_t count = stack->frames.count - 1;
    if (switcher->go_role == GO_BORROWS_STACK || count == 0 || !stack->frames.items[count].call)
        return;
    struct goroutines *goroutines = goroutines_of(stack);
    stack->left_goroutine = stack->frames.items[count].slot;
    struct parked *parked = alloc_checked(
        realloc(map_get_pointer(&goroutines->by_slot, stack->left_goroutine), size_for(count)));
    parked->count = count;
    memcpy(parked->frames, stack->frames.items + 1, count * sizeof(struct frame));
    map_put_pointer(&goroutines->by_slot, stack->left_goroutine, parked);
    add_lookalike(goroutines, parked);
    /* Growing a stack is part of the function that needs it. The scheduler is nobody's. */
    stack->frames.count = 1;
    if (switcher->go_role == GO_PARKS)
        start_afresh(stack, switcher);
}

static void take_up(struct call_stack *stack, const struct parked *parked, uint64_t shift) {
    for (size_t i = 0; i < parked->count; i++) {
        struct frame frame = parked->frames[i];
        frame.slot += shift;
        vec_push(&stack->frames, frame);
    }
}

bool goroutines_resume(struct call_stack *stack, tracee_address slot, const struct passage *to) {
    struct goroutines *goroutines = goroutines_of(stack);
    const struct passage *caller = stack->frames.items[stack->frames.count - 1].call;
    bool is_same = caller && caller->function->go_role == GO_KEEPS;
    start_afresh(stack, to->function);
    tracee_address known = is_same ? stack->left_goroutine : slot;
    uint64_t look = look_of(slot, to->pc);
    AUTO_FREE struct parked *parked = map_get_pointer(&goroutines->by_slot, known);
    if (parked)
        map_remove(&goroutines->by_slot, known);
    const struct lookalikes *alike = map_get_pointer(&goroutines->by_look, look);
    if (parked && look_of_parked(parked) == look) {
        take_up(stack, parked, slot - known);
    } else if (parked && is_same) { /* It has recovered from a panic, in one of its callers. */
        take_up(stack, parked, 0);
        look = look_of_parked(parked);
    } else if (alike && alike->sample) {
        take_up(stack, alike->sample, slot - innermost(alike->sample)->slot);
    }
    remove_lookalike(goroutines, look);
    return stack->frames.count > 1;
}

void goroutines_free(struct goroutines *goroutines) {
    if (!goroutines)
        return;
    for (size_t i = 0; i < goroutines->by_slot.capacity; i++)
        free((void *)goroutines->by_slot.slots[i].value);
    for (size_t i = 0; i < goroutines->by_look.capacity; i++) {
        struct lookalikes *alike = (void *)goroutines->by_look.slots[i].value;
        if (alike)
            free(alike->sample);
        free(alike);
    }
    map_free(&goroutines->by_slot);
    map_free(&goroutines->by_look);
    free(goroutines);
}
