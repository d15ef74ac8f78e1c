/* served.h: the files of FUSE mounts, once the program itself may be serving them.
 *
 * Any call on a file can then wait for another thread, so all of them stop, and count as blocking.
 * The supervisor must never wait for such a file, and neither must the program's code. So after a
 * call that maps one, a thread of ours copies it and gives the mapping pages of its own. Others run
 * meanwhile. A shared mapping would have to keep the file's pages, and is refused. */
#pragma once

#include "record/state/recorder.h"
#include "tracee/procfs.h"

void served_begin(struct recorder *recorder);

bool served_may_block(const struct thread *thread);
bool served_includes(const struct thread *thread, dev_t device);

/* For a call that has just returned. If it has mapped such a file it becomes CALL_FETCHING, until
 * a review finds the copy done. */
int served_fetch(struct thread *thread);
void served_review(struct thread *thread);

/* Returns a new descriptor for the copy of the file mapped at `address`, or -1 if there is none. */
int served_open_copy(const struct thread *thread, uint64_t address);

void served_release(struct thread *thread);

/* Returns an O_PATH descriptor for a path of the thread's that may name a mapped file. Such a name
 * is in the kernel's cache, and a search that goes beyond that could wait for the program. */
int served_find_file(const struct thread *thread, int folder, const char *path);
