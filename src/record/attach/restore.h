/* restore.h: takes out of a thread what recording has put in, and makes real what was pretended. */
#pragma once

#include "record/state/recorder.h"

/* For a thread that is stopped between instructions, however far attaching has got with it. The
 * first of an address space gives that its rights and its vdso back. The last unmaps reprise's
 * memory, after which none of them can make an injected call. It goes on after a failure. */
int restore_thread(struct thread *thread, bool is_first, bool is_last);
