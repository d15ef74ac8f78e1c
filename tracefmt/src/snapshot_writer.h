/* snapshot_writer.h: what a ring does with its snapshots. Each belongs to the segment whose head it
 * is part of, or else to the one that has its event. Another thread may be writing one meanwhile.
 */
#pragma once

#include "manifest.h"

/* Gives a committed snapshot to a segment, and reads it. Call tf_manifest_free even on failure. */
int tf_snapshots_claim(struct tracefmt_snapshot_writer *writer, uint64_t event, uint32_t thread,
                       uint64_t segment, struct tf_manifest *manifest,
                       struct tracefmt_error *error);

/* Stops counting the room of a segment's snapshots, which a reader may still need. */
void tf_snapshots_retire(struct tracefmt_snapshot_writer *writer, uint64_t segment,
                         uint64_t last_event);

void tf_snapshots_remove_retired(struct tracefmt_snapshot_writer *writer, uint64_t segment);
