/* scheduler.h: gives the threads their turns, in a circle or by chaos.h, until all are gone. */
#pragma once

#include "record/scheduling/team.h"

int scheduler_run(struct recorder *recorder, team_parting *part);
