#!/bin/bash
# Random code gives its native results and ticks while its unit is arranged again and again, with and
# without paired calls, and while faults and timer signals land in it. SEEDS=FIRST-LAST chooses other programs.
# timeout: 3600
source "$TESTS/lib.sh"

placements=(-static -static-pie)
layouts=(USUAL MOVED)

restless() {
    REPRISE_FAILPOINT=restless_units:0:fail timeout 60 "$PROGRAMS/reprise-failpoints" "$@"
}

# Usage: run_as_native COMMAND...
run_as_native() {
    expect_status 0 "$@"
    cmp "$STDOUT" native.out || fail "'$*' computes something else than the CPU"
}

ticks() {
    "$REPRISE" info --json "$1" | jq .ticks
}

seeds=${SEEDS:-1-8}
for ((seed = ${seeds%-*}; seed <= ${seeds#*-}; seed++)); do
    placement=${placements[seed % 2]} layout=${layouts[seed / 2 % 2]}
    echo "seed $seed: $placement, $layout"
    "$PROGRAMS/random_code" "$seed" read_only >body.inc
    gcc -nostdlib "$placement" -I. "-D$layout" -DCODE_read_only -DROUNDS=40 -DPASSES=1000 \
        -DDELAY_MICROSECONDS=400 -o program "$TESTS/differential/harness.S"
    ./program >native.out 2>/dev/null
    rm -rf plain restless warm

    # With no cache, a run this short has its units arranged only at its end. A move makes a second.
    XDG_CACHE_HOME=/dev/null/cache run_as_native timeout 60 "$REPRISE" record --counter soft --stats -o plain ./program
    expect_match 'arranged by their heat: [12]$' "$STDERR"

    run_as_native restless record --counter soft --stats -o restless ./program
    expect_match 'arranged by their heat: ([4-9]|[0-9]{2,})$' "$STDERR"
    expect_equal "$(ticks restless)" "$(ticks plain)"
    run_as_native restless replay --counter soft plain
    run_as_native timeout 60 "$REPRISE" replay --counter soft restless

    # That replay has left its unit arranged in the cache.
    run_as_native timeout 60 "$REPRISE" record --counter soft --stats -o warm ./program
    expect_match 'arranged by their heat: 0$' "$STDERR"
    expect_equal "$(ticks warm)" "$(ticks plain)"
    run_as_native timeout 60 "$REPRISE" replay --counter soft warm
done

# A process that cannot map the counters goes on without them, and keeps no descriptor from the attempt.
ls /proc/self/fd >native.out
REPRISE_FAILPOINT=map_shared:0:fail XDG_CACHE_HOME=$PWD/empty \
    run_as_native timeout 60 "$PROGRAMS/reprise-failpoints" record --counter soft ls /proc/self/fd
