/* counter.h: one pinned perf event on one thread. Its count is exact, or reading it fails.
 * Call these on the supervisor's main thread, while the counted thread is stopped. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "counter/event.h"

/* Sent to the counted thread on overflow. The kernel has no use for it. */
enum { COUNTER_SIGNAL = SIGSTKFLT };

struct counter;

int counter_open(const struct counter_event *event, pid_t tid, struct counter **counter);
void counter_close(struct counter *counter);

/* The checked read. On failure the message names the counter, the thread, the likely cause and
 * the next step. */
int counter_read(struct counter *counter, uint64_t *count);

/* Sends COUNTER_SIGNAL once `counts` more have passed, plus skid. 0 means never. */
int counter_interrupt_after(struct counter *counter, uint64_t counts);

/* Whether `info` comes from this counter rather than from the program. */
bool counter_sent(const struct counter *counter, const siginfo_t *info);
