/* snapshots.h: what a one-way replay of a whole trace does for its snapshots: check or make them.
 */
#pragma once

#include "outline/outline.h"
#include "replay/cursor.h"

/* All zeros has none to check. */
struct snapshot_checks {
    struct tracefmt_snapshot_list list;
    size_t next;
    unsigned failures;
};

void snapshot_checks_start(struct snapshot_checks *checks, const char *path);
void snapshot_checks_finish(struct snapshot_checks *checks);

/* Call it before each move, and make that towards the goal which it returns. A snapshot that is
 * damaged or differs gets a warning, since the replay does not depend on it. */
struct goal snapshot_checks_pass(struct snapshot_checks *checks, struct cursor *cursor);

/* Adds the family's threads and objects, as they are after the state's event. */
struct snapshot_state;
int snapshots_gather(struct snapshot_state *state, const struct replayer *replayer,
                     const struct outline *outline, const struct family *family);

/* Replaces the trace's snapshots by replaying it, and returns how many it then has. The reader is
 * a locked one, and `outline` is of all its events. A divergence is reported, and is a failure. */
int snapshots_make(const struct replay_options *options, const struct outline *outline);
