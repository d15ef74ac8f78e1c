#!/bin/bash
# needs: gdb jq
# timeout: 600
# --keep-last leaves an ordinary trace of the end, whatever the processes were doing at its start.
source "$TESTS/ring_lib.sh"

# Families get their snapshots at different events, and others are taken at random in between.
REPRISE_SNAPSHOTS=8:1 start_crowd "$PROGRAMS/reprise-failpoints" t --keep-last 1s
await info_says '.extracted_from.event > 0' t
touch ended
wait "$recorder"
expect_no_match warning t.errors
expect_info '.complete and .exit_status == 0 and .extracted_from.event > 0 and .wall_ns >= 1e9' t
expect_status 0 "$REPRISE" replay t
expect_no_match warning "$STDERR"
expect_ending t.output "$STDOUT"
expect_match '^the end' "$STDOUT"
cp "$STDOUT" replayed
"$PROGRAMS/from_snapshots" t

# The totals that the recorder has added up are those of the events.
expect_status 0 "$REPRISE" ps --json t
expect_json "length == $(jq .processes "$SCRATCH/info.json")" "$STDOUT"
cp -r t unclosed
rm unclosed/summary unclosed/index
totals='[.events, .ticks, .threads, .processes, .wall_ns, .exit_status]'
expect_equal "$("$REPRISE" info --json t | jq -c "$totals")" \
    "$("$REPRISE" info --json unclosed | jq -c "$totals")"
expect_status 0 "$REPRISE" extract -o whole t
expect_status 0 "$REPRISE" replay whole
expect_same replayed "$STDOUT"

for command in verify dump output index verify pack replay; do
    expect_status 0 "$REPRISE" $command t
    expect_no_match 'warning: .*snapshot' "$STDERR"
done
expect_status 0 "$REPRISE" timeline -o timeline.json t
expect_debug -e t <<'END'
> break puts
> reverse-continue
Breakpoint 1.*puts
END

# Damage is found in each kind of file.
for pattern in window 'ring/head-*' 'ring/events-*' 'ring/pages-*'; do
    rm -rf damaged
    cp -r unclosed damaged
    for file in damaged/$pattern; do
        printf 'damage' | dd of="$file" bs=1 seek=9 conv=notrunc status=none
    done
    expect_status 1 "$REPRISE" verify damaged
    expect_match "damaged/${pattern%\*}.* is damaged at offset .*record the trace again" "$STDERR"
done
expect_status 0 "$REPRISE" rm t
[[ ! -e t ]] || fail "the ring is still there"

# A lap that takes its families one by one has a bridge.
for review in 150 400 900; do
    REPRISE_FAILPOINT=lap_due:$review:fail expect_status 0 "$PROGRAMS/reprise-failpoints" record \
        --keep-last 1ns -o "t$review" "$PROGRAMS/crowd" 200
    cp "$STDOUT" output
    expect_status 0 "$REPRISE" replay "t$review"
    expect_ending output "$STDOUT"
done

# A file goes with the last lap that needs it.
expect_status 0 "$REPRISE" record --keep-last 100ms -o files "$PROGRAMS/noisy" map 6 sleep 1000
expect_equal '' "$(find files -size +5M)"
expect_status 0 "$REPRISE" replay files
