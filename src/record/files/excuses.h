/* excuses.h: takes what the program or reprise has just done to a file out of its news.
 * Each takes out only what that deed causes, and leaves a stranger's part to be judged. */
#pragma once

#include "record/state/recorder.h"

void excuses_note_write(struct recorder *recorder, dev_t device, ino_t inode);

/* Of our own, to read. Passes on `fd`, which may be a failure. */
int excuses_note_opening(struct recorder *recorder, int fd);

/* The file of our `fd` has been opened any number of times, for an exec or a snapshot. */
void excuses_note_openings(struct recorder *recorder, int fd);

/* For a call of the program's that has succeeded. */
void excuses_follow_call(struct thread *thread);

/* Whether a call is under way whose deeds are excused only at its return. */
bool excuses_are_due(const struct recorder *recorder);
