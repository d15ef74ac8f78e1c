/* counter.h: one pinned perf event, or group of events, on one thread.
 * Its count is exact, or reading it fails, and goes on failing.
 * Call these on the supervisor's main thread, while the counted thread is stopped or gone.
 * A thread may also count itself. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "counter/event.h"

/* Sent to the counted thread on overflow. The kernel has no use for it. */
enum { COUNTER_SIGNAL = SIGSTKFLT };

enum { COUNTER_GROUP_LIMIT = 32 };

struct counter;

/* Counting starts at once. -ESRCH means that the thread is gone. */
int counter_open(const struct counter_event *event, pid_t tid, struct counter **counter);

/* Opens all of the events or none. They count together, and cannot interrupt. */
int counter_open_group(const struct counter_event *events, size_t event_count, pid_t tid,
                       struct counter **counter);

/* Accepts NULL. */
void counter_close(struct counter *counter);

/* The checked read. On failure the message names the counter, the thread, the likely cause and
 * the next step. A group gives one count for each of its events. */
int counter_read(struct counter *counter, uint64_t *count);

/* Call this in the thread's PTRACE_EVENT_EXEC stop, with the id it has there. An exec that changes
 * credentials ends the kernel's events without a sign, so the count goes on with new ones, and
 * any interrupt must be asked for again. */
int counter_follow_exec(struct counter *counter, pid_t tid);

/* Sends COUNTER_SIGNAL once `counts` more have passed, plus skid. 0 means never. Arming one
 * counter may disarm others, so call it each time that the thread is about to run. */
int counter_interrupt_after(struct counter *counter, uint64_t counts);

/* Whether `info` comes from this counter rather than from the program. */
bool counter_sent(const struct counter *counter, const siginfo_t *info);
