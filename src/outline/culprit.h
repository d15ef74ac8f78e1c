/* culprit.h: finds the failure that decided how a run ended. docs/debugging.md gives the rules.
 * Programs do not say why they exit as they do, so it goes by who waited for whom, and by statuses.
 */
#pragma once

#include "outline/outline.h"

/* NULL if the run ended with status 0, and no process died of a signal or of a sanitizer's report.
 * A child that ran outside the recording has nothing to show, so it is passed over. */
const struct outline_process *culprit_find(const struct outline *outline);

/* Whether it died of a signal, or failed after a sanitizer's report. */
bool culprit_was_struck(const struct outline_process *process);

/* The event of that signal or report, or 0 if there is only the process's end to go to. */
uint64_t culprit_event(const struct outline_process *process);

/* Says how the process ended. */
void culprit_log(const struct outline_process *culprit);

/* Lists the worst of the other processes that were struck. */
void culprit_log_others(const struct outline *outline, const struct outline_process *culprit);
