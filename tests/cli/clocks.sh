#!/bin/bash
# Clocks are read with no stop, and regular events take little room.
source "$TESTS/lib.sh"

stopped_calls() {
    sed -n 's/^reprise: *system calls that stopped: //p' "$STDERR"
}

# With the landmarks, but without the totals and the checksum.
outline_of() {
    tail -c +89 "$1" | head -c -8
}

grep -q '\[vdso\]' /proc/self/maps || skip "this kernel has no vdso"

expect_status 0 "$REPRISE" record -o clocks --counter soft --stats "$PROGRAMS/clock_reader"
(($(stopped_calls) < 100))
cp "$STDOUT" expected
(($(stat -c %s clocks/events) < 300000))
expect_status 0 "$REPRISE" verify clocks
for flags in --stats -n; do
    expect_status 0 "$REPRISE" replay $flags clocks
    expect_same expected "$STDOUT"
done

# The recorder's index, which took the reads in runs, is the one that single events give.
cp clocks/index recorded_index
rm clocks/index
expect_status 0 "$REPRISE" index clocks
cmp <(outline_of recorded_index) <(outline_of clocks/index)

# An event in the middle of a run is still checked, and named.
middle=5000
"$PROGRAMS/alter_trace" clocks altered hash "$middle"
expect_status 1 "$REPRISE" replay altered
expect_match "diverged at event $middle .*registers differ" "$STDERR"

# Any filter makes real calls stop, but these reach none.
if grep -qx tsc /sys/devices/system/clocksource/clocksource0/current_clocksource; then
    expect_status 0 "$REPRISE" record --counter soft --stats \
        "$PROGRAMS/forbid" clock_gettime "$PROGRAMS/clock_reader"
    (($(stopped_calls) < 200))
    expect_match '^0 ' "$STDOUT"
    expect_replay
fi

# Registers that move by constant steps cost nothing.
"$REPRISE" record -o steady --counter soft dd if=/dev/zero of=/dev/null bs=1 count=100000 status=none
(($(stat -c %s steady/events) < 200000))
