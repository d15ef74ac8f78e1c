#!/bin/bash
# Long runs get snapshots by default. One that is unfinished, damaged or wrong costs only time.
source "$TESTS/durable_lib.sh"

failpoints=$PROGRAMS/reprise-failpoints

expect_status 0 "$REPRISE" record -o short sh -c 'sleep 2.5'
expect_info '.snapshots == 0 and .snapshot_bytes == 0' short

expect_status 139 "$REPRISE" record -o long "$PROGRAMS/long_crash" 4 1 0
expect_info '.snapshots > 0 and .snapshot_bytes > 0' long
expect_status 0 "$REPRISE" verify long
expect_status 0 "$REPRISE" rm ./long
[[ ! -e long ]] || fail "the trace is still there"

export REPRISE_SNAPSHOTS=8:1

# As on a kernel that cannot skip empty page tables.
REPRISE_FAILPOINT=pagemap_scan:0:fail expect_status 0 "$failpoints" record -o trace "$PROGRAMS/snapshot_memory"
cp "$STDOUT" output
expect_status 0 "$PROGRAMS/from_snapshots" trace
expect_match '^replayed from [1-9]' "$STDOUT"

cp -r trace damaged
for chunk in damaged/snapshots/pages-*; do
    printf spoilt | dd of="$chunk" conv=notrunc status=none
done
expect_status 1 "$REPRISE" verify damaged
expect_match "snapshots/pages-[0-9a-f]+ is damaged.*'reprise index' mends" "$STDERR"
expect_status 0 "$REPRISE" replay damaged
expect_same output "$STDOUT"
expect_match 'warning: the snapshot after event [0-9]+ does not match' "$STDERR"
expect_status 0 "$failpoints" index damaged
expect_status 0 "$REPRISE" verify damaged
expect_status 0 "$PROGRAMS/from_snapshots" damaged
expect_match '^replayed from [1-9]' "$STDOUT"

# The program never looks at what it has read, so only a snapshot can tell that it has changed.
head -c 16 /dev/urandom >input
REPRISE_SNAPSHOTS=1000:1 expect_status 0 "$failpoints" record -o blind dd if=input of=/dev/null bs=16
event=$("$REPRISE" dump blind | awk '/ read\(0, .* = 16$/ { print $1 }')
"$PROGRAMS/alter_trace" blind altered input "$event"
cp -r blind/snapshots altered
expect_status 0 "$REPRISE" replay altered
expect_match 'warning: the snapshot after event [0-9]+ does not match the replay: it has the byte' "$STDERR"

# A snapshot at every stop, as in a container. An extract from the last is made from a loaded one.
REPRISE_SNAPSHOTS=1000:1 expect_status 0 "$PROGRAMS/forbid" docker "$failpoints" record -n -o odd "$PROGRAMS/odd_memory"
expect_status 0 "$PROGRAMS/from_snapshots" odd
for call in getpgrp getsid; do
    event=$("$REPRISE" dump odd | awk -v call=" ${call}[(]" '$0 ~ call { print $1 }')
    compgen -G "odd/snapshots/at-$event-*" || fail "there is no snapshot after $call"
done
expect_status 0 "$REPRISE" extract --from $((event + 1)) -o part odd
expect_status 0 "$REPRISE" replay part

REPRISE_FAILPOINT=snapshot_write:0:fail expect_status 0 "$failpoints" record -o full "$PROGRAMS/snapshot_memory"
expect_replay full
expect_info '.complete and .snapshots == 0 and .snapshot_bytes == 0' full

is_stopped() {
    [[ $(ps -o state= -p "$1") == T ]]
}
for nth in 1 30 100; do
    REPRISE_FAILPOINT=snapshot_write:$nth:pause "$failpoints" record -o killed-$nth \
        env "$MARK" sh -c 'while :; do sleep 0.01; echo tick; done' >ticks &
    await is_stopped $!
    kill -KILL $!
    expect_status 137 wait $!
    await no_process_is_marked
    expect_incomplete killed-$nth ticks
    expect_no_match warning "$STDERR"
    expect_status 0 "$REPRISE" rm ./killed-$nth
done

cp -r "$TESTS/samples/v2-threads" older
expect_status 0 "$failpoints" index older
expect_status 0 "$PROGRAMS/from_snapshots" older
expect_match '^replayed from [1-9]' "$STDOUT"

expect_status 0 "$REPRISE" dump -p sh short
expect_match ' exit_group\(' "$STDOUT"
