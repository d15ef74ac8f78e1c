/* away.h: threads that sleep, and take turns, in the engine. See runtime/baton.h.
 *
 * One that has gone away in a call is THREAD_IN_CALL, with its entry logged. One that has given way
 * in a spin is THREAD_READY, although its task runs. Either may come back by itself, whenever a
 * thread runs on terms that allow it. Otherwise it is claimed at the start of its turn. */
#pragma once

#include "engine/shortcut.h"
#include "record/state/recorder.h"

/* Call it before the thread runs. It may inject calls. */
void away_prepare(struct thread *thread);

void away_set_terms(struct task *task, struct turn_terms *terms);

/* For the buffered entry of a call, and for its return. */
void away_note_sleep(struct thread *thread, const struct tracefmt_event *event, uint64_t ns);
void away_note_waking(struct thread *thread, uint64_t ns);

/* Logs the return of any call. `stop` is then a pause, or a signal to record. */
int away_claim(struct thread *thread, struct stop *stop);
