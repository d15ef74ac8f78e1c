/* script.h: the events that build a surveyed state from nothing, all but its pages.
 * tracefmt_snapshot_next in tracefmt.h gives their order. */
#pragma once

#include "snapshot/survey.h"

/* Calls `visit` with each, until that fails. */
typedef int script_visit(void *context, const struct tracefmt_event *event);
int script_tell(const struct survey *survey, script_visit *visit, void *context);
