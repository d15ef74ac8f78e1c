/* outsiders.h: finds out when something outside the recording can change what the program has
 * mapped, and marks the object `is_outside` for guards.h. A file with code is copied anew instead.
 *
 * It looks before and after each run of a thread. So what it learns before a run came in time. What
 * it learns after one, of memory that the thread has in view, may not have: the trace ends there.
 */
#pragma once

#include "record/files/objects.h"

void outsiders_start(struct recorder *recorder);
void outsiders_finish(struct recorder *recorder);

/* For each new object of a file. */
void outsiders_adopt(struct recorder *recorder, struct file_object *file);

/* For each new mapping, of the file open as our own `fd`. */
void outsiders_check_file(struct thread *thread, struct object *object, int fd, bool is_shared);

/* At the entry of each call that stops, and at its return. */
void outsiders_note_call(struct thread *thread);
void outsiders_follow_call(struct thread *thread);

/* Now and then, even while all threads sleep, so that the kernel's queue does not overflow. */
void outsiders_listen(struct recorder *recorder);

/* While a thread runs: whether to stop it and look. */
bool outsiders_have_news(struct recorder *recorder);

/* After it has run, and before that is logged. With `may_have_opened`, the news may be of a call
 * that is yet to be excused, and most verdicts wait. `runs_on` is for the middle of a run. */
void outsiders_follow_run(struct thread *thread, bool may_have_opened, bool runs_on);

/* Whether no thread should run before the next review. */
bool outsiders_await_review(const struct recorder *recorder);

/* Between events, before the thread runs. */
int outsiders_review(struct thread *thread);

/* After the last event, and before any process is let go and so becomes a stranger. A second call
 * does nothing. */
void outsiders_review_end(struct recorder *recorder);
