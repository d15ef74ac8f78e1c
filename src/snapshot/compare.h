/* compare.h: holds a stored snapshot against the state that a replay has reached. */
#pragma once

#include "snapshot/state.h"

/* What it fails with if they differ. The message says how. Damage is EBADMSG. */
#define ESNAPSHOT_DIFFERS EBADSLT

/* `path` is the reader's trace. */
int snapshot_compare(struct tracefmt_reader *reader, const char *path,
                     const struct tracefmt_snapshot_label *label,
                     const struct snapshot_state *state);
