/* timing.h: notes what an event's own wall time leaves out, for timelines.
 * That time is when the event was logged: after a whole call, and maybe long after a split one
 * began or returned. */
#pragma once

#include "record/state/recorder.h"

/* Call it as a thread's turn begins. */
void timing_note_turn(struct lane *lane, uint64_t ns);

/* For a buffered event that begins or ends a turn, and has room for one more effect. */
void timing_stamp(struct lane *lane, struct tracefmt_event *event, uint64_t ns,
                  uint64_t returned_ns);

/* Gives the draft its wall time, and a TIMING effect if there is more to say. */
void timing_stamp_draft(struct recorder *recorder);
