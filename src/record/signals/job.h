/* job.h: makes reprise stop and go on with the program, since reprise is what a shell waits for.
 *
 * While reprise is stopped no thread can get past its next ptrace stop. So a watcher process runs
 * meanwhile, and continues reprise when one needs it: if it is continued or killed by its own pid.
 */
#pragma once

#include "record/state/recorder.h"

/* For a signal that reprise has got. Returns false if it is the watcher's, and so not meant for the
 * program. It is safe in a handler. */
bool job_note_signal(int signal, pid_t sender);

/* Stops reprise if the program has stopped, and returns once it is continued. */
void job_follow_stop(struct recorder *recorder, bool is_idle);
