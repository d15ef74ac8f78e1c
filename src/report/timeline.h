/* timeline.h: when each thread of a trace ran and waited, as a Chrome trace.
 * It keeps a little for each thread, and nothing for each event. docs/timeline.md has the result.
 */
#pragma once

#include <stdio.h>

#include "outline/outline.h"

struct timeline;

struct timeline *timeline_begin(FILE *out, struct process_choice process);

/* Call it for every event, in order. */
void timeline_add(struct timeline *timeline, const struct tracefmt_event *event);

/* Ends what is still going on, completes the JSON, and frees the timeline. */
void timeline_end(struct timeline *timeline);
