/* scouts.h: lets a session that runs forwards to its watchpoints leap over what has no hit.
 * A scout is a process with a session of its own, on another CPU. They take the stretches between
 * snapshots, from the last one backwards, and each leaves a stretch at its first hit. */
#pragma once

#include "replay/session.h"

/* For the session's present traps, from here to the chosen process's next exec or its end. Until
 * the recall, a run is interrupted where it could leap. */
void scouts_send(struct session *session);

/* Says how far the session has come, and returns whether it could leap from there. */
bool scouts_are_ahead(struct session *session);

/* Call it between runs. It may move the session. Returns 1 if there is no further hit. */
int scouts_leap(struct session *session);

/* Waits for their processes to end. */
void scouts_recall(struct session *session);
