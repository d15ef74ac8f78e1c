/* verdicts.h: applies the program's own seccomp filters, and strict mode, to the calls that it
 * makes.
 *
 * The kernel has the filters too, but sees only what we issue. So we judge each call first, as it
 * was made. One that is denied reaches no hook, and one that is allowed is not judged again in a
 * form that a hook has given it. */
#pragma once

#include "record/state/recorder.h"

/* For a call that has been entered. If it is denied, this returns true and has either skipped it or
 * left it to the kernel to trap or kill. */
bool verdict_denies(struct thread *thread);

/* Whether the kernel's copy of the filters must not see the call that is about to be issued. */
bool verdict_exempts(const struct thread *thread);
