/* allowance.h: the resource limits that reprise was started with.
 * They are meant for the program. reprise needs more than the program does, so it lifts its own as
 * far as the hard limits let it, and names the limit that is in the way if that is not enough. */
#pragma once

#include <sys/types.h>

/* Lifts the soft limits, and calls `body` with a stack of the usual size whatever the hard limit
 * is. Threads get such stacks too. Call it once. */
int allowance_run(void (*body)(void));

/* These are for a child that is about to exec, and are async-signal-safe. The first gives it the
 * limits that reprise was started with. The second lifts them again. */
void allowance_hand_back(void);
void allowance_lift(void);

/* The hint for that errno, if a limit can be its cause; or else "". */
const char *allowance_remedy(int code);

/* Begins the error for an ENOMEM that the process got for a mapping. */
int allowance_explain_refused_mapping(pid_t pid);
