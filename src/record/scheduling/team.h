/* team.h: starts and ends the lanes' own threads. The first lane is the caller's. */
#pragma once

#include "record/state/recorder.h"

typedef int team_job(struct lane *lane);
typedef void team_parting(struct lane *lane);

/* Runs `job` in the first lane, and in each that is started meanwhile. Once all are through with
 * that, each runs `part`, which may save its threads from being killed. Returns the first failure.
 * By then all lanes are clear, and only the first has its engine. */
int team_run(struct recorder *recorder, team_job *job, team_parting *part);

/* Returns NULL if there is to be no further one. */
struct lane *team_start_lane(struct recorder *recorder);
bool team_can_grow(const struct recorder *recorder);

/* Kills the lane's tasks, and forgets its threads. Call it on the lane's own thread. */
void team_clear_lane(struct lane *lane);
