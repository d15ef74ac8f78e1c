/* index.h: the work of `reprise index`, for commands that write a trace. */
#pragma once

#include "outline/outline.h"

/* Fills the empty outline, and returns the number of snapshots. A trace that lasts less than
 * `least_ns` is not replayed for any. Call outline_free afterwards, even on failure. */
int index_trace(const char *path, uint64_t least_ns, struct outline *outline);
