/* run.h: the ways to run an image, each in a process of its own. */
#pragma once

#include "measure/event_list.h"
#include "measure/snippet/child.h"
#include "measure/snippet/ending.h"

struct native_counts {
    uint64_t members[COUNTER_GROUP_LIMIT];
    uint64_t elapsed_ns;
};

/* On the CPU itself, with nothing else mapped, so this is the run that finds faults. The counts
 * are good only if it finished. */
int snippet_run_natively(struct snippet_bench *bench, const struct snippet_image *image,
                         const struct event_list *events, struct native_counts *counts,
                         struct snippet_ending *ending);

/* Counts the ticks of an image that has finished natively, the harness's included. `setup`
 * names `soft` or `step`, and becomes `step` if the translator's pages would be in the way. */
int snippet_count_ticks(struct snippet_bench *bench, const struct snippet_image *image,
                        struct engine_setup *setup, uint64_t *ticks);

/* Steps through an image that crashes outside its code, to find the instruction that led there.
 * Returns 0 if that takes too long, or the run goes another way. */
uint64_t snippet_find_departure(struct snippet_bench *bench, const struct snippet_image *image,
                                const struct engine_setup *setup);
