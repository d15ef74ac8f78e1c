#!/bin/bash
# Inside a recording, record only runs its program.
source "$TESTS/lib.sh"

expect_status 3 "$REPRISE" record -o outer "$REPRISE" record -o inner sh -c 'echo $$; exit 3'
expect_match '^reprise: this is inside a recording already, so sh runs' "$STDERR"
[[ ! -e inner ]] || fail 'the inner record made a trace'
expect_replay outer

expect_status 127 "$REPRISE" record -o missing "$REPRISE" record ./absent
expect_match '^reprise: cannot run ./absent' "$STDERR"
