/* tally.h: counts of what reprise itself spends its time on, for --stats. All threads add up. */
#pragma once

#include <stdint.h>

enum tally {
    TALLY_STOPS,
    TALLY_CALL_STOPS,
    TALLY_TRANSLATION_STOPS,
    TALLY_BUDGET_STOPS,
    TALLY_STEPS,
    TALLY_INJECTIONS,
    TALLY_EVENTS_BUFFERED,
    TALLY_BLOCKS_TRANSLATED,
    TALLY_BLOCKS_REVIEWED,
    TALLY_UNITS_LOADED,
    TALLY_UNITS_ARRANGED,
    TALLY_UNITS_CLEARED, /* The baton depends on this one. */
    TALLY_PAGES_SEALED,
    TALLY_SEALS_BROKEN,
    TALLY_SNAPSHOTS,
    TALLY_SNAPSHOT_US,
    TALLY_SNAPSHOTS_MATCHED,
    TALLY_FURTHER_LANES,
    TALLY_MOVES,
    TALLY_LOCK_HELD_NS,
    TALLY_LOCK_LOGGING_NS,
    TALLY_LOCK_AWAITED_NS,
    TALLY_PIECES,
    TALLIES
};

extern _Atomic uint64_t tallies[TALLIES];

/* Logs them all, and the processor time of reprise and of the program. */
void tally_log(void);

/* For a fork that does a part of the work: it clears them, and its parent adds its share. */
struct tally_share {
    uint64_t counts[TALLIES];
    double user_seconds, system_seconds;
};
void tally_clear(void);
struct tally_share tally_share(void);
void tally_add_share(const struct tally_share *share);
