/* post_mortem.h: what `record` says of a run that went wrong, and how it then ends. */
#pragma once

#include "record/record.h"

/* Where chaos last held a thread back. */
void post_mortem_log_hold(const struct hold_report *hold, const char *trace_path);

/* The failure that decided the run, and the command that opens the trace there. Unless it
 * `is_wanted`, that is shown only for a crash, a timeout or a sanitizer's report. */
void post_mortem_log_culprit(const struct record_outcome *outcome, const char *trace_path,
                             bool is_wanted);

/* The program's wait status, or after a hang that of timeout(1). */
int post_mortem_status(const struct record_outcome *outcome);
