/* perf.h: perf_event_open(2), and the reason when the kernel refuses it. */
#pragma once

#include <sys/types.h>

#include "counter/event.h"

/* Opens an event that follows the thread over all CPUs. Returns its descriptor, or a negative
 * errno and no message. `leader` is -1 for the first event of a group. */
int perf_open(const struct perf_event_attr *attr, pid_t tid, int leader);

/* Sets the message to the cause of errno `code` and the next step, and returns -code. */
int perf_explain_refusal(const struct counter_event *event, int code);

/* kernel.perf_event_paranoid. False on a kernel without perf events. */
bool perf_paranoid_level(long *level);
