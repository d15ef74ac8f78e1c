#!/bin/bash
# needs: gdb jq
# timeout: 600
# --max-size keeps the folder within its size, and the end of the run in it.
source "$TESTS/ring_lib.sh"

# Usage: expect_within MEGABYTES STATUS TRACE ARG...
expect_within() {
    "$REPRISE" record --max-size "$1M" -o "$3" "$PROGRAMS/noisy" "${@:4}" >output 2>errors &
    local recorder=$! most=0 now
    while kill -0 $recorder 2>/dev/null; do
        now=$(kilobytes "$3")
        most=$((now > most ? now : most))
        sleep 0.02
    done
    cat errors
    expect_status "$2" wait $recorder
    ((most > 0 && most <= $1 * 1024 * 11 / 10)) || fail "the trace reached $most KiB"
    expect_info '.ring and .complete and .extracted_from.event > 0' "$3"
    expect_status 0 "$REPRISE" replay "$3"
    expect_no_match warning "$STDERR"
}

expect_within 32 139 crashed read 100 crash
(($(kilobytes crashed) > 16 * 1024)) || fail "less than half of the room is used"
expect_debug --crash crashed <<'END'
> reverse-stepi
> bt
last_straw
END

# Heads share the pages that have not changed, so one copy of a heap is enough.
expect_within 40 0 large heap 24 read 40
expect_ending output "$STDOUT"

# Files that were mapped take room as events do, and go with them.
expect_within 32 0 mapped map 4 map 4 map 4 map 4 map 4 map 4 map 4 map 4 map 4
expect_ending output "$STDOUT"

# Too little for any program: it does not run. The size that the message gives will do.
expect_error 'max-size is too small.* it needs [0-9]+M' \
    "$REPRISE" record --max-size 10K -o tiny touch ran
[[ ! -e ran && ! -e tiny ]] || fail "the refusal has left something behind"
expect_status 0 "$REPRISE" record --max-size "$(grep -Eo '[0-9]+M$' "$STDERR")" -o tiny true

# Too little for this one's memory, which shows long before it would end.
expect_error 'max-size is too small.* it needs [0-9]+M' \
    "$REPRISE" record --max-size 10M -o small "$PROGRAMS/noisy" heap 12 sleep 1000000
needed=$(grep -Po '[0-9]+(?=M$)' "$STDERR")
expect_within "$needed" 0 small heap 12 read 20 stir read 20

# A head finds no room, and the old laps have gone before that is known. It gets another try.
REPRISE_FAILPOINT=snapshot_abandon:0:dawdle REPRISE=$PROGRAMS/reprise-failpoints \
    expect_within "$needed" 0 slow heap 12 read 20 stir read 20

for size in 0 -1 M 5X 1e9 0x10 5MM; do
    expect_error "takes a size, such as 500M or 2G, not '$size'" "$REPRISE" record --max-size="$size" true
done
for time in 0 0s -5s s 5x 1:30; do
    expect_error "takes a time, such as 30s.* not '$time'" "$REPRISE" record --keep-last="$time" true
done
expect_status 0 "$REPRISE" record --max-size 1.5GiB --keep-last 90 echo short
expect_replay
expect_info '.ring and .extracted_from == null'
