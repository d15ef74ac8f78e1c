#!/bin/bash
# Where a trail repeats itself, its counts are put off. They come to those of single steps.
# timeout: 900
# slow: yes
source "$TESTS/lib.sh"

gcc -O2 -g -static -o repeats "$TESTS/fixtures/repeats.c"
expect_status 0 timeout 60 "$REPRISE" record --counter soft ./repeats
expect_status 0 "$REPRISE" dump
first_signal=$(awk '/ tgkill\(/ { print $1; exit }' "$STDOUT")
for options in '--format folded' '--format bolt' "--from $first_signal"; do
    for counter in soft step; do
        # shellcheck disable=SC2086 # Options are several words.
        expect_status 0 timeout 200 "$REPRISE" profile $options --counter $counter
        sort "$STDOUT" >$counter
    done
    expect_same step soft
done
