#!/bin/bash
source "$TESTS/lib.sh"

# A seed gives the same turns each time, whatever the translation cache holds, and others differ.
for seed in 1 2 3 4 5 6; do
    expect_status 0 "$REPRISE" record --seed "$seed" --counter soft "$PROGRAMS/interleave"
    cp "$STDOUT" first
    expect_status 0 "$REPRISE" record --seed "$seed" --counter soft "$PROGRAMS/interleave"
    expect_same first "$STDOUT"
    cat first >>orders
    expect_replay
done
(($(sort -u orders | wc -l) > 3)) || fail "the seeds hardly differ: $(cat orders)"
expect_info '.chaos_seed == 6'
expect_status 0 "$REPRISE" info
expect_match '^chaos +seed 6$' "$STDOUT"
expect_status 0 "$REPRISE" record true
expect_info '.chaos_seed == null'

# Without a seed it draws one, and says which.
expect_status 0 "$REPRISE" record --chaos true
expect_info ".chaos_seed == $(sed -n 's/^reprise: the chaos seed was //p' "$STDERR")"

# A hunt counts up from its seed. A failure with no data race comes with the place of its last hold.
expect_status 1 "$REPRISE" record --counter soft --until-fail=1000 --seed 1000 "$PROGRAMS/race_lock_gap"
expect_match '^reprise: chaos last held back thread [0-9]+, for [0-9.]+ ms from event [0-9]+' "$STDERR"
expect_match ' in (customer|main) at lock_gap.c:[0-9]+$' "$STDERR"
run=$(sed -En 's/^reprise: run ([0-9]+) .*/\1/p' "$STDERR")
expect_info ".chaos_seed == 999 + $run"
expect_replay

# Holds do not count towards a timeout, and a hang is found all the same.
expect_status 124 "$REPRISE" record --seed 1 --timeout 0.2 sh -c 'sleep 100 & while :; do :; done'
expect_replay
