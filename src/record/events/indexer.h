/* indexer.h: keeps the trace's index up with `recorder->outline`, which has had every event that
 * the trace has. A trace is sound without an index, so no failure here ends the recording. */
#pragma once

#include "record/state/recorder.h"

/* Saves it now and then, so that a recorder that is killed leaves most of one. */
void indexer_review(struct recorder *recorder);

/* Saves it a last time, and closes the writer. */
int indexer_close_trace(struct recorder *recorder, bool is_complete);
