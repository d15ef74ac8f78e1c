#include "base/tally.h"

#include <inttypes.h>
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
    [TALLY_UNITS_LOADED] = "units loaded from the cache",
    [TALLY_UNITS_CLEARED] = "units cleared",
    [TALLY_UNITS_ARRANGED] = "units arranged by their heat",
    [TALLY_PAGES_SEALED] = "pages of generated code sealed",
    [TALLY_SEALS_BROKEN] = "seals broken",
    [TALLY_SNAPSHOTS] = "snapshots taken",
    [TALLY_SNAPSHOT_US] = "  microseconds that the program waited for them",
    [TALLY_SNAPSHOTS_MATCHED] = "snapshots that matched the replay",
};

static double seconds(struct timeval time) {
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

static void log_time(const char *name, int who) {
    struct rusage usage;
    getrusage(who, &usage);
    log_message("%s time: %.3f s user, %.3f s system", name, seconds(usage.ru_utime),
                seconds(usage.ru_stime));
}

void tally_log(void) {
    for (int i = 0; i < TALLIES; i++)
        log_message("%s: %" PRIu64, names[i], tallies[i]);
    log_time("supervisor", RUSAGE_SELF);
    log_time("program", RUSAGE_CHILDREN);
}
