#include "base/tally.h"

#include <inttypes.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "base/log.h"

_Atomic uint64_t tallies[TALLIES];

static const char *const names[TALLIES] = {
    [TALLY_STOPS] = "stops",
    [TALLY_CALL_STOPS] = "  system calls that stopped",
    [TALLY_TRANSLATION_STOPS] = "  for translation",
    [TALLY_BUDGET_STOPS] = "  at the end of a tick budget",
    [TALLY_STEPS] = "  single steps",
    [TALLY_INJECTIONS] = "  for reprise's own system calls",
    [TALLY_EVENTS_BUFFERED] = "events buffered",
    [TALLY_BLOCKS_TRANSLATED] = "blocks translated",
    [TALLY_BLOCKS_REVIEWED] = "blocks reviewed after a change of mappings",
    [TALLY_UNITS_LOADED] = "units loaded from the cache",
    [TALLY_UNITS_CLEARED] = "units cleared",
    [TALLY_UNITS_ARRANGED] = "units arranged by their heat",
    [TALLY_PAGES_SEALED] = "pages of generated code sealed",
    [TALLY_SEALS_BROKEN] = "seals broken",
    [TALLY_SNAPSHOTS] = "snapshots taken",
    [TALLY_SNAPSHOT_US] = "  microseconds that the program waited for them",
    [TALLY_SNAPSHOTS_MATCHED] = "snapshots that matched the replay",
    [TALLY_FURTHER_LANES] = "lanes besides the first",
    [TALLY_MOVES] = "  moves between lanes",
    [TALLY_LOCK_HELD_NS] = "  nanoseconds in their common lock",
    [TALLY_LOCK_LOGGING_NS] = "  nanoseconds of those for logging events",
    [TALLY_LOCK_AWAITED_NS] = "  nanoseconds of waiting for it",
    [TALLY_PIECES] = "pieces replayed side by side",
};

/* The kernel counts the time of our forks with the program's. */
static double forks_user_seconds, forks_system_seconds;

static double seconds(struct timeval time) {
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

void tally_clear(void) {
    for (int i = 0; i < TALLIES; i++)
        tallies[i] = 0;
}

struct tally_share tally_share(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    struct tally_share share = {{0}, seconds(usage.ru_utime), seconds(usage.ru_stime)};
    for (int i = 0; i < TALLIES; i++)
        share.counts[i] = tallies[i];
    return share;
}

void tally_add_share(const struct tally_share *share) {
    for (int i = 0; i < TALLIES; i++)
        tallies[i] += share->counts[i];
    forks_user_seconds += share->user_seconds;
    forks_system_seconds += share->system_seconds;
}

static void log_time(const char *name, int who, int forks_sign) {
    struct rusage usage;
    getrusage(who, &usage);
    log_message("%s time: %.3f s user, %.3f s system", name,
                MAX(seconds(usage.ru_utime) + forks_sign * forks_user_seconds, 0),
                MAX(seconds(usage.ru_stime) + forks_sign * forks_system_seconds, 0));
}

void tally_log(void) {
    for (int i = 0; i < TALLIES; i++)
        log_message("%s: %" PRIu64, names[i], tallies[i]);
    log_time("supervisor", RUSAGE_SELF, 1);
    log_time("program", RUSAGE_CHILDREN, -1);
}
