#!/bin/bash
# What reprise cannot move fails with one warning. A space that has moved can be recorded under
# chaos, profiled and extracted, and its translations are kept.
source "$TESTS/lib.sh"

for counter in soft none; do
    for kind in code scratch; do
        expect_status 0 "$REPRISE" record --counter $counter "$PROGRAMS/immovable" $kind
        expect_equal 1 "$(grep -c '^reprise: warning' "$STDERR")"
        expect_match 'mmap fails with ENOMEM on .* where reprise has put' "$STDERR"
        expect_replay
    done
done

for seed in 1 2 3; do
    expect_status 0 "$REPRISE" record --seed $seed "$PROGRAMS/addresses_sleepers"
    expect_replay
done

expect_status 0 "$REPRISE" record -o whole "$PROGRAMS/addresses_sleepers"
for counter in soft step; do
    expect_status 0 "$REPRISE" profile --format folded --counter $counter whole
    sort "$STDOUT" >$counter
done
expect_same step soft

expect_status 0 "$REPRISE" record -o mover "$PROGRAMS/mover"
moved=$("$REPRISE" dump mover | awk '/mmap\(0x7d010000/ { print $1 + 1 }')
expect_status 0 "$REPRISE" extract --from "$moved" -o part mover
expect_status 0 "$REPRISE" replay part
expect_match '^6 at stage 3$' "$STDOUT"

export XDG_CACHE_HOME=$PWD/cache
for run in first second; do
    expect_status 0 "$REPRISE" record "$PROGRAMS/addresses_array"
    find cache -name '*.unit' | sort >$run
done
[[ -s first ]] || fail "no translation was kept"
expect_same first second
