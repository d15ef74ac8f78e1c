#!/bin/bash
# timeout: 1800
# A recorder that is killed at any moment takes its program with it, and leaves a trace that replays
# to a prefix of the real output. $KILLS sets how many are tried. Two at a time share a store.
source "$TESTS/durable_lib.sh"

# shellcheck disable=SC2016 # The recorded shell expands these.
workloads=(
    'while :; do date +%N; done'
    'while :; do "$PROGRAMS/endurance" seconds 1; done'
    'while :; do "$PROGRAMS/endurance" megabytes 3; done'
    'setsid sleep 1000 & while :; do "$PROGRAMS/racing_counter" | cat; done'
    'trap "date +%N" USR1; while :; do kill -USR1 $$; ls /proc | cksum & wait; done'
)

EARLY=30000

# Usage: record_and_kill NAME WORKLOAD MICROSECONDS
record_and_kill() {
    env "$MARK" "$REPRISE" record -o "$1" sh -c "$2" >"$1.out" 2>"$1.err" &
    # Early kills are for the start; the others should find something to cut off.
    (($3 < EARLY)) || await test -s "$1.out"
    sleep "${3}e-6"
    kill -KILL $!
    local status=0
    wait $! 2>/dev/null || status=$?
    ((status == 137)) || fail "status $status from '$2': $(cat "$1.err")"
}

empty=0 silent=0
for ((round = 0; round < ${KILLS:-12} / 2; round++)); do
    killers=()
    for name in one two; do
        draw ${#workloads[@]} && workload=${workloads[drawn]}
        draw 4 && draw $((drawn == 0 ? EARLY : 900000))
        record_and_kill $name "$workload" "$drawn" &
        killers+=($!)
    done
    wait "${killers[0]}" && wait "${killers[1]}" || exit
    await no_process_is_marked
    for name in one two; do
        if [[ -e $name/header ]]; then
            expect_incomplete $name $name.out
            [[ -s $STDOUT ]] || ((++silent))
            expect_status 0 "$REPRISE" ps $name
        else
            expect_error 'cannot find the trace|is not a trace' "$REPRISE" replay $name
            expect_equal '' "$(cat $name.out)"
            ((++empty))
        fi
        rm -rf $name $name.out
    done
    # Every other round fills the store anew.
    ((round % 2 == 0)) || rm -rf "$REPRISE_TRACE_DIR"
done
echo "$((2 * round)) kills: $empty before the trace began, $silent more before its first output"

expect_status 0 "$REPRISE" record sh -c 'date +%N | cat'
expect_replay

# The rarest moment.
mkdir early && touch early/{events,partial}
expect_error 'it is empty' "$REPRISE" replay early
expect_status 0 "$REPRISE" rm early
[[ ! -e early ]] || fail "rm left the folder"
