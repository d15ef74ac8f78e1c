#!/bin/bash
# Memory that a process outside the recording keeps changing replays, however the program uses it.
source "$TESTS/lib.sh"

user=$PROGRAMS/outside_user

# Usage: round_trip BINARY RECORD-ARGUMENT...
round_trip() {
    rm -rf trace
    expect_status 0 "$user" serve "$1" record -o trace "${@:2}"
    expect_no_match warning "$STDERR"
    expect_replay trace
}

round_trip "$REPRISE" --counter none "$user" file
round_trip "$REPRISE" --chaos "$user" file
round_trip "$REPRISE" --counter soft "$user" calls
round_trip "$REPRISE" --counter soft "$user" traced
for way in segment file; do
    REPRISE_SNAPSHOTS=4:1 round_trip "$PROGRAMS/reprise-failpoints" --counter soft "$user" $way
    "$PROGRAMS/from_snapshots" trace
done
expect_status 0 "$REPRISE" profile -o profile trace
expect_status 0 "$REPRISE" output trace
expect_match 'output [0-9]+' "$STDOUT"
expect_status 0 "$REPRISE" dump trace
first=$(awk '/access/ { print $1; exit }' "$STDOUT")
expect_status 0 "$REPRISE" extract --from $((first + 3)) -o part trace
expect_status 0 "$REPRISE" replay part
expect_status 0 "$REPRISE" dump -v part
sed '/ access at /q' "$STDOUT" >first_state
expect_match 'withheld=0x3' first_state

# Places that keep coming back are logged with no stop, and replay with and without the buffer.
REPRISE_SNAPSHOTS=2:1 round_trip "$PROGRAMS/reprise-failpoints" --counter soft "$user" segment 4
expect_replay -n trace
expect_status 0 "$REPRISE" profile -o profile trace
round_trip "$REPRISE" --counter soft "$user" file 100
expect_status 0 "$REPRISE" dump trace
(($(grep -c ' operand at ' "$STDOUT") > 10 * $(grep -c ' access at ' "$STDOUT"))) ||
    fail 'most accesses stopped'
round_trip "$REPRISE" --counter soft "$user" file 1
expect_replay --counter step trace
