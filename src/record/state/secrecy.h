/* secrecy.h: a process that has made itself undumpable hides its /proc files from a supervisor
 * without CAP_SYS_PTRACE too. So it is made dumpable while a hook runs, and at no time when its own
 * code does. Its memory stays in reach through a file that is open already. */
#pragma once

#include "record/state/recorder.h"

/* Before PR_SET_DUMPABLE, and after it has worked. The first returns false if the memory would be
 * out of reach. */
bool secrecy_prepare(struct thread *thread);
void secrecy_update(struct thread *thread, bool dumpable);

/* Ahead of a hook, and after it. Each does nothing where there is no need. */
int secrecy_lift(struct thread *thread);
int secrecy_restore(struct thread *thread);

/* For a clone, which runs with secrecy lifted so that the child's memory can be opened. */
int secrecy_inherit(struct thread *child, const struct thread *parent);
