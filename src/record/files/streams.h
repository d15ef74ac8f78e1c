/* streams.h: the recording's standard output and error, as files that the program shares with us.
 *
 * The trace must hold output in the order in which it came out. So while one thread sleeps in a
 * write to a stream, any other that writes to the same file waits until that has been logged.
 *
 * The waiter might have returned natively: its bytes may fit, or it may have a timeout. So after a
 * period the sleeper is woken, logs what it has written, and `gives_way` by waiting in its turn. It
 * `has_tried` until it writes some more, and meanwhile makes nobody else give way. */
#pragma once

#include "record/state/recorder.h"

/* Call it once the program has started. From then on it alone keeps its standard output open. */
void streams_start(struct recorder *recorder);

/* Call it now and then. It writes those of our messages that found no room. Once the program has
 * closed a pipe, socket or terminal that is its standard error, we close it too. Our messages then
 * open the terminal anew, or go to a file in the trace. */
void streams_follow_closing(struct recorder *recorder);

/* Whether the thread may write to the stream now. If not, it should postpone its call. */
bool streams_claim(struct thread *thread, int stream);

/* Whether that is what it does, with a pause. */
bool streams_is_waiting(const struct thread *thread);

/* Call it each period. */
void streams_review(struct thread *thread);

/* For a thread that is left asleep in a call, and for one whose output is all logged. */
void streams_note_sleep(struct thread *thread);
int streams_release(struct thread *thread);

/* Call the first for each write to a stream that stops. After some, they need not. */
void streams_note_stop(struct space *space);
bool streams_are_buffered(const struct space *space);
