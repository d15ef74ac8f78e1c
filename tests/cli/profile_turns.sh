#!/bin/bash
# Each thread keeps its own stack, however often threads take turns.
source "$TESTS/lib.sh"

expect_status 0 "$REPRISE" record --counter soft "$PROGRAMS/taking_turns"
expect_status 0 "$REPRISE" profile --format folded
expect_equal 1 "$(grep -c ';serve [0-9]*$' "$STDOUT")"
expect_equal 1 "$(grep -c ';answer [0-9]*$' "$STDOUT")"
expect_no_match ';main;.*answer|;partner;.*serve' "$STDOUT"
