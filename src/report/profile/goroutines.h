/* goroutines.h: keeps the frames of Go's goroutines while they do not run.
 *
 * Go's runtime moves a stack to grow or shrink it, so where a return address lay does not always
 * find the frames again. It grows the stack of the goroutine that a thread has just left. A parked
 * one that the collector has moved is known by where it returns to, and by its depth in the stack.
 * If goroutines with different callers share those, it goes on with none. */
#pragma once

#include "report/profile/call_stack.h"

bool goroutines_is_switch(const struct passage *passage);

/* Ahead of a call that `switcher` makes on the thread's own stack. */
void goroutines_leave(struct call_stack *stack, struct function *switcher);

/* For the jump into a goroutine, as if by a return through `slot`. Returns whether it has frames
 * again, from which that return is still to be made. */
bool goroutines_resume(struct call_stack *stack, tracee_address slot, const struct passage *to);

/* Accepts NULL. */
void goroutines_free(struct goroutines *goroutines);
