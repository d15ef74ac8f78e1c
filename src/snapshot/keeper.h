/* keeper.h: owns a trace's snapshots while they are written. It says when one is due, takes it, and
 * thins out the old ones. docs/internals/snapshots.md has the rules. One thread uses it.
 * A snapshot that cannot be taken or written is only left out. */
#pragma once

#include <sched.h>

#include "snapshot/state.h"

/* The caller keeps one for each family. All zeros is a new family's. */
struct snapshot_pace {
    uint64_t replay_ns; /* The caller adds the time that the family runs. Taking one clears it. */
    /* The rest is the keeper's. */
    uint64_t last_event, taken_event, series, earlier_ns, wait_ns, last_cost_ns, last_bytes;
};

enum snapshot_occasion { SNAPSHOT_IN_PASSING, SNAPSHOT_AT_CRASH };

struct keeper_options {
    const char *path;  /* The trace's. It outlives the keeper. */
    bool is_recording; /* Otherwise snapshots are the job, and may take more of the time. */
    cpu_set_t cpus;    /* All that reprise may use. */
    unsigned busy_cpu; /* The supervisor's. */
    bool is_ring;
    /* For one of several that join a keeper: its number, from 1, and its share of the disk. */
    uint32_t number;
    double share;
};

struct keeper;

/* Touches no file until the first snapshot, if it joins another or is recording, unless that is a
 * ring. Otherwise it removes those that the trace has, and only then can it fail. */
int keeper_open(const struct keeper_options *options, struct keeper **keeper);

/* Waits for the last snapshot to be written, and frees the keeper. Returns how many snapshots the
 * trace has, or the first failure to write one. */
int keeper_close(struct keeper *keeper);

/* Cheap enough for every stop. `event` is the trace's latest. After a yes, the time until one of
 * the next two returns counts as the snapshot's. */
bool keeper_is_due(struct keeper *keeper, struct snapshot_pace *pace,
                   enum snapshot_occasion occasion, uint64_t event);

/* For a family that began at that event, and has joined an older one. A snapshot that lacks a part
 * of the two is of no use any more, so the next is due that much sooner. */
void keeper_merge(struct snapshot_pace *kept, struct snapshot_pace *gone, uint64_t first_event);

/* For one that is due, but whose state is not to be had just now. */
void keeper_put_off(struct keeper *keeper, struct snapshot_pace *pace);

/* Returns once the family may run again, and says whether a snapshot is on its way to the disk. */
bool keeper_take(struct keeper *keeper, struct snapshot_pace *pace, enum snapshot_occasion occasion,
                 const struct snapshot_state *state);

/* ---- For a ring. A snapshot for its head is taken whatever it costs, and the ring removes it.
 * ---- */

struct survey;

struct tracefmt_snapshot_writer *keeper_writer(const struct keeper *keeper);

/* A snapshot that would take them all beyond `most_bytes` fails with ENOBUFS. Those that are of no
 * head are thinned out beyond `kept_bytes`. */
void keeper_set_room(struct keeper *keeper, uint64_t most_bytes, uint64_t kept_bytes);

/* Gives up any snapshot that is on its way to the disk. */
void keeper_cancel(struct keeper *keeper);

/* The same, and the next three then speak of a new head. */
void keeper_begin_heads(struct keeper *keeper);

/* Call it while none is being written. Returns once the family may run again. */
int keeper_take_head(struct keeper *keeper, struct survey *survey);

/* Returns 1 while one is being written, unless it `waits`. Then 0, or the first failure. */
int keeper_check_heads(struct keeper *keeper, bool waits);

/* The room that they have added. */
uint64_t keeper_head_bytes(const struct keeper *keeper);

/* Removes all that are of no head, and says whether that has made room. */
bool keeper_remove_spares(struct keeper *keeper);
