/* watch.h: code that looks at each access, for watchpoints that debug registers cannot hold.
 *
 * It leaves the cache ahead of an instruction that may touch a watched byte, and the supervisor
 * steps that and judges it. What is watched is data in the tracee, so the code serves any set. */
#pragma once

#include "runtime/runtime.h"
#include "translate/instrument.h"

/* An access of up to WATCH_FILTER_REACH bytes goes on at once, unless the filter has a 1 for the
 * granule that it starts in. Granules that are 16 MiB apart share their byte. */
enum { WATCH_GRANULE_BITS = 8, WATCH_FILTER_BYTES = 1 << 16, WATCH_FILTER_REACH = 64 };
#define WATCH_FILTER LOW(USUAL_WATCH)

/* Any other is looked up, by halving, in a list of runtime_ranges that are in order and apart. The
 * first is none: its start is the list's size in bytes, a power of two. Those that fill the list up
 * start and end at the highest address. One list is for accesses that only read. */
enum { WATCH_LIST_BYTES = 1 << 15 };
#define WATCH_LIST(is_for_reads)                                                                   \
    LOW(USUAL_WATCH + WATCH_FILTER_BYTES + WATCH_LIST_BYTES * (is_for_reads))

/* Hooks for an instrument's `access`. */
void watch_emit_for_writes(struct emitter *emitter, const struct instruction *instruction,
                           const struct memory_accesses *accesses);
void watch_emit_for_all(struct emitter *emitter, const struct instruction *instruction,
                        const struct memory_accesses *accesses);
