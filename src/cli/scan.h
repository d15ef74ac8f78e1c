/* scan.h: one pass over a trace's events, with no replay. Failures follow error.h. */
#pragma once

#include "outline/outline.h"

/* Returns false to end the pass early. */
typedef bool scan_visit(void *context, const struct tracefmt_event *event);

/* Shows progress on a terminal, and says so if the trace turns out to be incomplete. */
int scan_trace(struct tracefmt_reader *reader, scan_visit *visit, void *context);

/* Loads the whole outline, with progress. Call outline_free afterwards, even on failure. */
int scan_outline(struct tracefmt_reader *reader, struct outline *outline);
