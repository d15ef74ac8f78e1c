/* leaving.h: when a recording ends ahead of its program, and what becomes of the processes that
 * outlive the first. It sets `is_leaving`, and scheduler_run then returns with threads alive. */
#pragma once

#include "record/state/recorder.h"

/* Call it once a period, after timeout_check. */
void leaving_review(struct recorder *recorder);
