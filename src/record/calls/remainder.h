/* remainder.h: finishes a transfer that only tracing has cut short.
 * A traced thread is woken by a signal that it ignores, by any SIGCONT, and by us. A call that had
 * moved some of its data then returns early, and is made again for the rest. */
#pragma once

#include "record/state/recorder.h"

/* Call it each time that the kernel has set `call.made.result`. Returns 1 if `call.issued` is now a
 * call for more. Otherwise the result is that of the whole. */
int remainder_plan(struct thread *thread);

/* The result of the whole, if the call that was last issued gave `result`. */
int64_t remainder_total(const struct call *call, int64_t result);

/* Whether the call is one that it carries on with, and whose result counts bytes from memory. */
bool remainder_can_follow(const struct syscall_call *call);
