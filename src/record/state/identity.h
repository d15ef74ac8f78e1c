/* identity.h: thread ids as the program sees them. In a pid namespace that it has made, they differ
 * from ours, which are those in the trace. */
#pragma once

#include "record/state/recorder.h"

/* What gettid and getpid return to the thread. */
pid_t identity_of_thread(const struct thread *thread);
pid_t identity_of_process(const struct thread *thread);

/* The living thread that `caller` knows as `id`, or NULL if that is none of the recording's. */
struct thread *identity_find(const struct thread *caller, pid_t id);

/* How many pid namespaces the thread is below ours. */
size_t identity_depth(const struct thread *thread);
