/* identity.h: thread ids as the program sees them. In a pid namespace that it has made, they differ
 * from ours, which are those in the trace. */
#pragma once

#include "record/state/recorder.h"

/* What gettid and getpid return to the thread. */
pid_t identity_of_thread(const struct thread *thread);
pid_t identity_of_process(const struct thread *thread);

/* The living thread that `caller` knows as `id`, or NULL if that is none of the recording's. */
struct thread *identity_find(const struct thread *caller, pid_t id);

/* The id on a line such as "\nNSpid:", that many namespaces down, or in the last of them. */
pid_t identity_in_status(const char *status, const char *key, size_t depth);

/* How many pid namespaces the thread is below ours. */
size_t identity_depth(const struct thread *thread);
