/* snapshots.h: hands the keeper a family's state, when it is due and all of it is in the trace.
 * Nothing here wakes a thread, and a snapshot that cannot be taken never fails the recording. */
#pragma once

#include "record/state/recorder.h"

/* Once the trace exists, and before it is closed. */
int snapshots_start(struct recorder *recorder);
void snapshots_finish(struct recorder *recorder);

/* Counts the time since `began_ns` as what replay will take for the thread, but for any sleep. */
void snapshots_note_run(struct thread *thread, uint64_t now_ns);

/* ptrace cannot read a sleeping thread, and another may want a snapshot meanwhile. So call this
 * whenever the thread is about to be left in the kernel. */
void snapshots_note_leave(struct thread *thread, bool may_be_wanted);

/* For a stopped thread that has not run since its last event. It may inject calls, and log events.
 */
int snapshots_consider(struct thread *thread, enum snapshot_occasion occasion);

/* For a family none of whose threads has run since its last event. Returns false if its state is
 * not to be had just now. Call the second in any case, once the state has been read. */
bool snapshots_gather_family(struct snapshot_state *state, struct recorder *recorder,
                             const struct family *family);
void snapshots_end_gathering(struct snapshot_state *state, struct recorder *recorder);

/* For when every family has just had a snapshot, and the outline has been replaced. */
void snapshots_start_afresh(struct recorder *recorder);
