#!/bin/bash
# BOLT takes the profile of a PIE and of Zstandard, and builds programs that work.
# needs: bolt-16
source "$TESTS/lib.sh"

# perf2bolt looks at its own name, so the links in /usr/bin do not work.
bolt=/usr/lib/llvm-16/bin

# Usage: optimise PROGRAM [ARG...]
optimise() {
    expect_status 0 "$REPRISE" record --counter soft "$@"
    cp "$STDOUT" expected
    expect_status 0 "$REPRISE" profile --format bolt -o branches
    expect_no_match '^[^BF]' branches
    expect_status 0 $bolt/perf2bolt "$1" --pa -p branches -o profile.fdata
    expect_match 'traces mismatching disassembled function contents: 0( |$)' "$STDOUT"
    expect_match 'Out of range traces involving unknown regions: 0( |$)' "$STDOUT"
    expect_status 0 $bolt/llvm-bolt "$1" -o optimised -data profile.fdata -reorder-blocks=ext-tsp \
        -split-functions -split-all-cold
    cat "$STDOUT" "$STDERR" >messages
    expect_match ' [1-9][0-9]* out of [0-9]+ functions .* have non-empty execution profile' messages
    expect_no_match 'invalid .*profile|stale' messages
    expect_status 0 ./optimised "${@:2}"
    expect_same expected "$STDOUT"
}

gcc -O2 -pie -Wl,--emit-relocs -o covered "$TESTS/fixtures/covered.c"
optimise ./covered
expect_match '^0 \[unknown\] 0 1 main 0 0 1$' profile.fdata

optimise "$PROGRAMS/compressor" "$TESTS/programs/support.h"
