#!/bin/bash
# The whole pmu path, on a real perf event that needs no PMU: exact counts for each thread, and
# timer signals that replay even if the counter's interrupts come late.
source "$TESTS/stat_lib.sh"
require_perf_events

# Usage: record_counting PROGRAM SYMBOL
record_counting() {
    expect_status 0 "$REPRISE" record --counter pmu --event "$(event_at "$PROGRAMS/$1" "$2")" \
        "$PROGRAMS/$1"
}

record_counting thousand_branches branch
expect_info '.ticks == 1000 and .counter == "pmu" and (.event | startswith("mem:"))'
expect_replay
for replayer in soft step none; do
    expect_error "counts of the event mem:.*'$replayer' cannot count" \
        "$REPRISE" replay --counter $replayer
done

# An event is enough to choose pmu. Without one, a recording takes soft.
expect_status 0 "$REPRISE" record --event "$(event_at "$PROGRAMS/thousand_branches" branch)" \
    "$PROGRAMS/thousand_branches"
expect_info '.counter == "pmu"'
expect_status 0 "$REPRISE" record --counter auto "$PROGRAMS/thousand_branches"
expect_info '.counter == "soft"'

for program in cpu_blocked_traps cpu_ignored_traps; do
    record_counting $program counted
    expect_replay
done

check_threads() {
    record_counting counted_threads counted
    expect_match 'interrupted after [1-9]' "$STDOUT"
    expect_replay
    "$REPRISE" dump --json >events.json 2>/dev/null
    expect_json 'group_by(.tid) | map(map(.ticks) | add) | sort == [0, 1000, 2000, 3000, 4000]' \
        events.json
}
check_threads
# The binary that ships has no simulated skid.
REPRISE_SKID=1:50:50 expect_replay

REPRISE=$PROGRAMS/reprise-failpoints
REPRISE_SKID=20:0:20 check_threads
REPRISE_SKID=20:20:20 expect_replay
for late in 50 100000; do
    REPRISE_SKID=1:$late:$late expect_error 'more than 1 ticks late' "$REPRISE" replay
done
