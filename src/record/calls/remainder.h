/* remainder.h: finishes a transfer that only tracing has cut short.
 * SIGCONT wakes a traced thread whatever its mask, and so do we. A write, or a read with
 * MSG_WAITALL, then returns early, and is made again for the rest, a buffer at a time. A socket's
 * timeout keeps its deadline. */
#pragma once

#include "record/state/recorder.h"

/* Call it each time that the kernel has set `call.made.result`. Returns 1 if `call.issued` is now a
 * call for more. Otherwise the result is that of the whole. */
int remainder_plan(struct thread *thread);

/* Whether the call is one that it carries on with. */
bool remainder_can_follow(const struct syscall_call *call);
