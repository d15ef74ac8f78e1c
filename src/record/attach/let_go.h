/* let_go.h: leaves the recorded threads running natively, as if they had never been traced.
 *
 * Each is first brought to a stop between two of its instructions, with no call in the kernel. Then
 * what was only pretended becomes real, reprise's memory goes, and the kernel gets the registers.
 * None of this is in the trace, which ends with the threads alive. */
#pragma once

#include "record/state/recorder.h"

/* For each lane, once none has a turn any more. Afterwards it has no threads. */
void let_go(struct lane *lane);
