/* ring.h: keeps a recording within its --keep-last and --max-size. It begins new laps, and drops
 * the old ones. docs/internals/rings.md has the rules. Without those options it does nothing. */
#pragma once

#include "record/state/recorder.h"

/* Call it often, and also while all threads sleep. No draft is open, and none of the lane's
 * threads is adrift. It takes snapshots only in a lane that is alone, and else sets `owes_head`.
 * It may inject calls and wake a thread, and it may replace the recorder's outline. */
int ring_review(struct lane *lane);

/* The keeper is the ring's meanwhile. */
bool ring_is_making_lap(const struct recorder *recorder);

/* Before the keeper is closed. */
void ring_finish(struct recorder *recorder);
