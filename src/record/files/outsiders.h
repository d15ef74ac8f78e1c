/* outsiders.h: warns of memory that a process outside the recording can write, since its stores are
 * in no trace. Only those that have the memory mapped already, and that /proc shows us, are found.
 */
#pragma once

#include "record/state/recorder.h"

/* For the thread's new shared mapping at `address`. `name` says what it is of. */
void outsiders_check(struct thread *thread, uint64_t address, const char *name);

/* The same for the file open as our own `fd`, unless that is unlikely to be shared or has been
 * checked before: a check reads the maps of every process. When files come thick and fast, a recent
 * reading stands in for a new one. */
void outsiders_check_file(struct thread *thread, int fd, uint64_t address, bool can_store);
