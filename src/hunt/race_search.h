/* race_search.h: names the data races of the run that has failed. */
#pragma once

#include "hunt/job.h"

/* Returns whether it has shown one. It searches as long as the hunt has taken, and some seconds at
 * least, and has half as long again to locate its finds. An interruption ends it at once. */
bool race_search_log(const char *trace_path, const char *cache_folder,
                     const struct signal_state *signals, int signal_fd, uint64_t hunt_ns);
