/* limits.h: the resource limits that only seem to be set, since reprise needs the room. The hard
 * limit on descriptors stays as it was, and those on memory are applied here, to the program's own
 * mappings. */
#pragma once

#include "record/state/recorder.h"

/* Its line in /proc/PID/limits, or NULL for a limit that the kernel always has as it was set. */
const char *limits_name(int resource);

static inline bool limits_pretends(const struct process *process, int resource) {
    return process->limits.resources >> resource & 1;
}

void limits_pretend(struct process *process, int resource, struct rlimit limit);

/* Takes over the soft limits on memory that the first process was started with. */
void limits_adopt(struct process *first);

/* Whether a limit among `resources`, which has a bit for each, would be passed if `length` bytes
 * took the place of what the range has. */
bool limits_forbid(const struct thread *thread, struct range replaced, uint64_t length,
                   unsigned resources);
