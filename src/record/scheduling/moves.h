/* moves.h: takes a process to another lane. Its threads are brought out of their calls, in a way
 * that they do not notice, and get no further turn until all can go together. */
#pragma once

#include "record/state/recorder.h"

/* Returns NULL if the process has to stay: it shares memory within its lane, say. Otherwise the
 * lane of those that it shares memory with, or else its own. */
struct lane *moves_find_home(const struct process *process);

/* For one that need not stay, between turns of a lane that has no departure under way. */
void moves_begin(struct process *process, struct lane *to);

/* Whether a departure is taking too long. Some of its threads get no turn until it is ended. */
bool moves_are_late(const struct lane *lane);

/* Call it between turns. It ends the departure if that can be done, or is late. */
int moves_follow(struct lane *lane);
