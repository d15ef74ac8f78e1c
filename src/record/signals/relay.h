/* relay.h: the signals that are sent to reprise itself while it records.
 * They are meant for the program, so reprise outlives them, and passes on those that the program
 * did not get by itself as a member of the same process group. An attached program gets none. */
#pragma once

#include "record/state/recorder.h"

/* Call it after the fork, so that the program inherits none of this, and after tracer_start. */
void relay_start(void);

/* Whether reprise has been asked to end, whatever the program made of it. */
bool relay_was_interrupted(void);

/* How often it has got SIGINT. */
unsigned relay_count_interrupts(void);

void relay_note_received(struct recorder *recorder, int signal);

/* Call it once a period. */
void relay_forward(struct recorder *recorder);

/* Call it when no thread can run. If the program has stopped, reprise stops too: see job.h. */
void relay_follow_stop(struct recorder *recorder);

/* Sends the signal to all of reprise's process group but reprise. False if it cannot list them. */
bool relay_send_to_group(int signal);
