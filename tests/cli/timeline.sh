#!/bin/bash
# A timeline has a named track for each thread, and shows sleeps at their length.
# shellcheck disable=SC2016 # The dollars are jq's.
source "$TESTS/lib.sh"

expect_status 0 "$REPRISE" record -o trace "$PROGRAMS/sleepers"
jq -s . "$STDOUT" >sleeps
expect_status 0 "$REPRISE" timeline -o whole.json
jq '.traceEvents | map(select(.pid != 4194304))' whole.json >entries # Without any lanes.

expect_json '[.[] | select(.name == "thread_name") | .args.name] | sort ==
    ["idler", "odd\"\\\\n\\xff", "sleepers", "true"]' entries
expect_json '[.[] | select(.name == "process_name")] | length == 2' entries
expect_json '[.[] | select(.ph == "i") | .name] | sort == ["SIGUSR1", "exec", "exec", "exit",
    "exit", "exit", "exit", "fork", "new thread", "new thread"]' entries

# A sleep lasts no longer than the program measured, so it has none of the 30 ms of work before it.
expect_json "$(cat sleeps)"' as $seen | map(select(.name == "clock_nanosleep")) |
    map(.tid) == ($seen | map(.tid)) and
    ([., $seen] | transpose | all(.[0].dur >= 20000 and .[0].dur <= .[1].slept + 1))' entries
expect_json 'map(select(.name == "clock_nanosleep"))[0] as $sleep |
    $sleep.ts >= 30000 and any(.name == "running" and .ts + .dur == $sleep.ts)' entries

# Slices never overlap on a track, and only one thread of a process runs at a time.
apart='sort_by(.ts, .dur) | [.[:-1], .[1:]] | transpose | all(.[0].ts + .[0].dur <= .[1].ts)'
expect_json "map(select(.ph == \"X\")) | group_by(.tid) | all($apart)" entries
expect_json "map(select(.name == \"running\")) | group_by(.pid) | all($apart)" entries

# Each event number is one of that thread's.
"$REPRISE" dump --json trace | jq 'map(.tid)' >owners
jq -s . entries owners >both
expect_json '.[1] as $owner | .[0] | all(.ph == "M" or $owner[.args.event - 1] == .tid)' both

expect_status 0 "$REPRISE" timeline -p true -o - trace
expect_json '.traceEvents | (map(.pid) | unique | length == 1) and any(.name == "exec")' "$STDOUT"

# A trace that was cut off is shown as far as it goes, with the call that it was in.
"$REPRISE" record -o cut sleep 100 &
recorder=$!
until "$REPRISE" dump cut 2>&1 | grep nanosleep >/dev/null; do
    kill -0 $recorder
    sleep 0.05
done
kill -KILL $recorder
expect_status 137 wait $recorder
expect_status 0 "$REPRISE" timeline -o - cut
expect_match 'incomplete' "$STDERR"
expect_json '.traceEvents | any(.name == "clock_nanosleep" and .args.last_event == null and
    .dur >= 200000) and any(.args.name == "sleep")' "$STDOUT"

# The first release did not record when calls began.
expect_status 0 "$REPRISE" timeline -o - "$TESTS/samples/0.1.0-avx"
expect_match 'warning: this trace does not say when calls began' "$STDERR"
expect_json '.traceEvents | any(.cat == "call") and any(.cat == "running")' "$STDOUT"

expect_error 'needs -o FILE' "$REPRISE" timeline trace
expect_error "cannot write 'absent/x'" "$REPRISE" timeline -o absent/x trace
expect_error "cannot write .*'/dev/full'" "$REPRISE" timeline -o /dev/full trace
cp whole.json kept.json
expect_error "no process 'absent'" "$REPRISE" timeline -p absent -o kept.json trace
expect_error 'absent' "$REPRISE" timeline -o kept.json absent
expect_same whole.json kept.json

printf 'damage' | dd of=trace/events bs=1 seek=$(($(stat -c %s trace/events) - 6)) conv=notrunc
expect_error 'events' "$REPRISE" timeline -o damaged.json trace
expect_json '.traceEvents | type == "array"' damaged.json
