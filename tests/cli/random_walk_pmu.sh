#!/bin/bash
# The random walk under the pmu engine, on a real perf event that needs no PMU.
# needs: gdb
# timeout: 300
source "$TESTS/stat_lib.sh"
source "$TESTS/gdb_lib.sh"
require_perf_events

program=$PROGRAMS/counted_threads
expect_status 0 "$REPRISE" record -o trace --counter pmu --event "$(event_at "$program" counted)" \
    "$program"
expect_status 0 "$PROGRAMS/random_walk" trace pmu 1 4
expect_match '^[1-9][0-9]* places' "$STDOUT"

# The count at the event's own instruction is ambiguous, so a watched call stops one further, as a step does.
expect_debug --counter pmu trace <<'END'
> tbreak *counted + 9
> continue
> awatch -l *(long *)$sp
> continue
> continue
> x/i $pc
counted\+9
END
