/* planted.h: breakpoints for code that runs in place. They are in its memory only while it runs. */
#pragma once

#include "engine/backend.h"

/* As an interruptible stepper_run_in_place, but also stops at `traps`, which may be NULL. */
int planted_run(const struct traps *traps, struct task *task, tracee_address breakpoint,
                struct stop *stop);
