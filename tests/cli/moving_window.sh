#!/bin/bash
# A file that is mapped and unmapped piece by piece is copied again only after a write to it.
source "$TESTS/lib.sh"

expect_status 0 "$REPRISE" record --counter soft -o trace "$PROGRAMS/linux_user" window
expect_status 0 "$REPRISE" replay trace
expect_status 0 "$REPRISE" dump -v trace
expect_equal 2 "$(grep -c '^ *object .*/windowed' "$STDOUT")"
