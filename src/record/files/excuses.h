/* excuses.h: takes what the program or reprise has just done to a file out of its news.
 * Each takes out only what that deed causes, and leaves a stranger's part to be judged. */
#pragma once

#include "record/state/recorder.h"

void excuses_note_write(struct recorder *recorder, dev_t device, ino_t inode);

/* Of our own, to read. Passes on `fd`, which may be a failure. */
int excuses_note_opening(struct recorder *recorder, int fd);

/* The kernel and we have opened the file of our `fd`, any number of times, for an exec. */
void excuses_note_exec(struct recorder *recorder, int fd);

/* For a call of the program's that has succeeded. */
void excuses_follow_call(struct thread *thread);

/* Whether a call is under way whose deeds are excused only at its return. */
bool excuses_are_due(const struct recorder *recorder);
