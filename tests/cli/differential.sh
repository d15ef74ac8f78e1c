#!/bin/bash
# Random code gives the same results natively and under step, soft and none, while timer signals land
# in it, and each engine replays the other's trace. SEEDS=FIRST-LAST chooses other programs.
# timeout: 3600
source "$TESTS/lib.sh"

# Eighteen seeds in a row cover every mix. Far from any module, data is out of the cache's reach.
placements=(-static -static-pie '-static -Wl,-Ttext-segment=0x200000000000')
protections=(read_only once_writable writable)
layouts=(USUAL MOVED)

# Usage: build ROUNDS PASSES DELAY-MICROSECONDS
build() {
    # shellcheck disable=SC2086 # A placement is several words.
    gcc -nostdlib $placement -I. "-D$layout" "-DCODE_$protection" "-DROUNDS=$1" "-DPASSES=$2" \
        "-DDELAY_MICROSECONDS=$3" -o program "$TESTS/differential/harness.S"
    ./program >native.out 2>/dev/null
}

# Usage: round_trip RECORDER REPLAYER
round_trip() {
    rm -rf "$1"
    expect_status 0 timeout 60 "$REPRISE" record --counter "$1" -o "$1" ./program
    cmp "$STDOUT" native.out || fail "$1 computes something else than the CPU"
    expect_status 0 timeout 60 "$REPRISE" replay --counter "$2" "$1"
    cmp "$STDOUT" native.out
    "$REPRISE" dump "$1" | grep SIGALRM >>"$1.signals" || true
}

ticks() {
    "$REPRISE" info --json "$1" | jq .ticks
}

seeds=${SEEDS:-1-18}
for ((seed = ${seeds%-*}; seed <= ${seeds#*-}; seed++)); do
    placement=${placements[seed % 3]} protection=${protections[seed / 3 % 3]} layout=${layouts[seed % 2]}
    echo "seed $seed: $placement, $protection, $layout"
    "$PROGRAMS/random_code" "$seed" "$protection" >body.inc

    build 4 2 8000
    round_trip step soft
    build 4 2 150
    round_trip soft step
    expect_equal "$(ticks step)" "$(ticks soft)"
    round_trip none soft

    build 40 2000 400
    round_trip soft soft
done
[[ -s step.signals && -s soft.signals ]] || fail "no timer signal arrived"
wc -l step.signals soft.signals
