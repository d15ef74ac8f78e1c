#!/bin/bash
# Lanes start when there is work for them, keep causes ahead of effects, and cope with meetings.
source "$TESTS/lib.sh"

# Usage: tally NAME
tally() {
    sed -n "s/^reprise: *$1: //p" "$STDERR"
}

# shellcheck disable=SC2016 # The recorded shell expands it.
busy='i=0; while [ $i -lt 40000 ]; do i=$((i + 1)); done'
expect_status 0 "$REPRISE" record --stats --parallel 4 "$PROGRAMS/async_condvar"
expect_equal 0 "$(tally 'lanes besides the first')"
for option in --parallel=1 --chaos; do
    expect_status 0 "$REPRISE" record --stats --parallel 4 $option sh -c "($busy) & ($busy) & wait"
    expect_equal 0 "$(tally 'lanes besides the first')"
done
expect_status 0 taskset -c "$(awk '{ print $39 }' /proc/self/stat)" \
    "$REPRISE" record --stats sh -c "($busy) & ($busy) & wait"
expect_equal 0 "$(tally 'lanes besides the first')"
expect_status 0 "$REPRISE" record --stats --parallel 2 sh -c "($busy) & ($busy) & ($busy) & wait"
expect_equal 1 "$(tally 'lanes besides the first')"
expect_replay
expect_status 0 "$REPRISE" timeline -o timeline.json
expect_json '[.traceEvents[] | select(.cat == "lane") | .tid] | unique | length == 2' timeline.json
expect_error '--parallel' "$REPRISE" record --parallel 0 true

# A machine with no room for another thread records in one lane.
REPRISE_FAILPOINT=start_lane:0:fail expect_status 0 "$PROGRAMS/reprise-failpoints" record --stats \
    --parallel 2 sh -c "($busy) & ($busy) & wait"
expect_equal 0 "$(tally 'moves between lanes')"
expect_replay

expect_status 0 "$REPRISE" record --stats --parallel 3 "$PROGRAMS/relay_race"
(($(tally 'moves between lanes') > 0))
expect_equal "$(seq 240)" "$(cat "$STDOUT")"
expect_replay
"$REPRISE" dump --json >events.json 2>/dev/null
# At no event have more numbers been read than writes of them have begun.
# shellcheck disable=SC2016
expect_json '[foreach (.[] | select(.arguments[2] == "0x4" and .arguments[0] != "0x1")) as $event
    (0; if $event.syscall == "write" and $event.kind != "syscall_exit" then . + 1
        elif $event.syscall == "read" and $event.result == 4 then . - 1 else . end)]
    | length >= 480 and min == 0' events.json

expect_status 0 "$REPRISE" record --stats --parallel 2 "$PROGRAMS/back_pressure"
(($(tally 'moves between lanes') > 0))
"$REPRISE" dump --json >events.json 2>/dev/null
# No write has ended before the read that made room for it has begun.
# shellcheck disable=SC2016
expect_json '[foreach (.[] | select(.arguments[2] == "0x1000")) as $event
    (0; if $event.syscall == "write" and $event.result == 4096 then . + 1
        elif $event.syscall == "read" and $event.kind != "syscall_exit" then . - 1 else . end)]
    | length >= 60 and max == 1' events.json

for way in map segment write replace aio process_vm proc_mem trace signal; do
    expect_status 0 "$REPRISE" record --stats --parallel 2 "$PROGRAMS/meetings" $way
    (($(tally 'moves between lanes') > 0)) || fail "$way: nothing has moved"
    expect_replay
    REPRISE_FAILPOINT=restless_lanes:0:fail REPRISE_SNAPSHOTS=1:1 \
        expect_status 0 "$PROGRAMS/reprise-failpoints" record --parallel 3 "$PROGRAMS/meetings" $way
    expect_replay
    expect_no_match warning "$STDERR"
done
