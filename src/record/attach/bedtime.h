/* bedtime.h: since when a thread of an untraced process has been in a wait with a timeout.
 * An interrupt makes the kernel forget that, for calls such as epoll_wait. But the scheduler knows
 * when the thread last ran, which is never too early. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Call it just before the thread is interrupted. `*since_ns` is monotonic, or 0 if unknown. */
void bedtime_find(pid_t id, uint64_t *since_ns, uint64_t *sleeps);

/* Once it has stopped: whether that is still the same wait. */
bool bedtime_holds(pid_t id, uint64_t sleeps);
