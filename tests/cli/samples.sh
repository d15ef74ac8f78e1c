#!/bin/bash
# Traces for x86-64-v2 from an earlier day and another machine replay here. Never record them again.
source "$TESTS/lib.sh"

for name in threads signals processes calls; do
    trace=$TESTS/samples/v2-$name
    expect_status 0 "$REPRISE" verify "$trace"
    expect_info '.format_version == 1 and .cpu_level == "x86-64-v2" and .portable' "$trace"
    for way in --counter=soft --no-syscall-buffer --counter=step; do
        expect_status 0 "$REPRISE" replay $way "$trace"
        expect_same "$trace.out" "$STDOUT"
    done
done

# Release 0.1.0 let this trap come where its translation happened to put it.
expect_status 0 "$REPRISE" replay "$TESTS/samples/v2-trap-flag"
expect_match 'killed by SIGTRAP' "$STDERR"
