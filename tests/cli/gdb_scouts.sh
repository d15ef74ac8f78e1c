#!/bin/bash
# needs: gdb
# `writes` leaps over the stretches in which other CPUs have found none, and finds the same.
source "$TESTS/gdb_lib.sh"

REPRISE_SNAPSHOTS=20:1 expect_status 0 "$PROGRAMS/reprise-failpoints" record -n -o trace \
    "$PROGRAMS/rare_writes"
cp -r trace bare
rm -r bare/snapshots
transcript=$'> break main\n> continue\n> writes rare\n^4 writes\n> writes often\n^16 writes\n> when'

answers() {
    grep -v '^reprise: .*leaping' "$STDOUT" | sed -E 's/ (bare|trace)$//'
}

expect_debug bare <<<"$transcript"
answers >expected
expect_debug trace <<<"$transcript"
answers >found
expect_same expected found

REPRISE_CUT_FINELY=1 REPRISE_LOG=scouts expect_gdb "$PROGRAMS/reprise-failpoints" debug trace -- \
    <<<"$transcript"
expect_match 'leaping to stretch ([0-9]+) of \1$' "$STDOUT"
(($(grep -c leaping "$STDOUT") > 2)) || fail "too few leaps in:"$'\n'"$(cat "$STDOUT")"
answers >found
expect_same expected found
