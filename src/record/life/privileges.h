/* privileges.h: warns of a program that runs without the privileges its file would give it. */
#pragma once

#include "record/state/recorder.h"

/* Call it after an exec, with an event begun. `path` is the executable's, for the message. */
void privileges_check(struct thread *thread, const char *path);
