/* patience.h: how long, and for how many bytes, a socket or a device makes a call wait.
 * The kernel counts both anew each time that the call is made again. */
#pragma once

#include "record/state/recorder.h"

/* Call it each time that the kernel has set `call.made.result`. An interrupted call keeps its
 * deadline, and times out if that has passed. */
void patience_follow_call(struct thread *thread);

/* For a socket that may have been given an SO_RCVLOWAT. */
void patience_note_low_mark(struct thread *thread, int fd);

/* For a call that has moved some bytes, and has waited since `start_ns`. If its socket's timeout is
 * for all of them, it keeps that deadline, and this says whether any time is left. */
bool patience_lasts(struct thread *thread, bool receives, uint64_t start_ns);

/* For a read that was woken with `done` bytes: how many it would have returned with. It gets a
 * deadline if a terminal limits the time between them. */
uint64_t patience_goal(struct thread *thread, uint32_t message_flags, uint64_t done);

/* A recvmmsg that is cut short leaves the interruption as the socket's next error. */
void patience_clear_error(struct thread *thread);
