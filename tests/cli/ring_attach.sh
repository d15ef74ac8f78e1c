#!/bin/bash
# needs: jq
# A process that is attached to can be kept in a ring, and outlives one that is too small for it.
source "$TESTS/ring_lib.sh"
source "$TESTS/attach_lib.sh"
require_attaching
trap stop EXIT

"$PROGRAMS/noisy" heap 12 map 1 sleep 1000000 >output &
program=$!
await test -s output

expect_error 'max-size is too small.* it needs [0-9]+M' \
    timeout 60 "$REPRISE" record -p $program --max-size 8M -o small
[[ ! -e small ]] || fail "the refusal has left a trace"
expect_free $program

attach $program t --keep-last 200ms --max-size "$(grep -Eo '[0-9]+M$' "$STDERR")"
await info_says '.extracted_from.event > 0' t
let_go $program t
expect_whole t
expect_no_match warning "$STDERR"
