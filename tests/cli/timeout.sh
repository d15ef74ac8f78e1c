#!/bin/bash
source "$TESTS/lib.sh"

expect_status 0 "$REPRISE" record --timeout 100 true

# The program says when all its threads are in place, since a busy machine may cut it off earlier.
for flags in --counter=soft --counter=none --chaos --until-fail; do
    for ((seconds = 1; ; seconds *= 2)); do
        expect_status 124 "$REPRISE" record "$flags" --timeout "$seconds" "$PROGRAMS/stuck"
        [[ -s $STDOUT ]] && break
    done
    expect_match "has not ended after $seconds s" "$STDERR"
    expect_match '\(stuck\) waits in futex:' "$STDERR"
    expect_match ' in wait_for_lock at stuck.c:' "$STDERR"
    expect_match ' in wait_for_signal at stuck.c:' "$STDERR"
    expect_match '\(stuck\) is running:' "$STDERR"
    expect_match ' in spin at stuck.c:' "$STDERR"
    expect_match 'to debug it: reprise debug ' "$STDERR"
    expect_info '.complete and .threads == 3'
    expect_replay
done
