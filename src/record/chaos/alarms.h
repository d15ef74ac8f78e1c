/* alarms.h: when the program's own timers and timeouts will next wake it.
 * It is an estimate, for deciding whether a wait could change anything. Times are monotonic. */
#pragma once

#include "record/state/recorder.h"

#define NO_ALARM UINT64_MAX

struct alarms {
    VEC(struct timer) timers;
};

/* Call it after each system call. Returns whether that set a timer. */
bool alarms_note_call(struct alarms *alarms, const struct thread *thread);

/* The first time from `since_ns` on at which a timer fires or a call times out, or NO_ALARM. */
uint64_t alarms_find_next(struct alarms *alarms, const struct recorder *recorder,
                          uint64_t since_ns);

void alarms_free(struct alarms *alarms);
