/* overflow_log.h: tells whether the kernel has throttled a hardware event or a clock.
 * One that overflows too often, as when its thread blocks the signal, is stopped for a while and
 * still accounted as running. The only evidence is a record in the event's ring buffer. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>

/* All zeros is a log that is not open. */
struct overflow_log {
    struct perf_event_mmap_page *header;
};

int overflow_log_open(struct overflow_log *log, int event_fd);
void overflow_log_close(struct overflow_log *log);

/* Empties the log. True if it showed throttling, or was too full to show it. */
bool overflow_log_throttled(struct overflow_log *log);
