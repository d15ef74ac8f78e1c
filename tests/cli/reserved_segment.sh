#!/bin/bash
# shmat fails in a reserved range, as mmap does.
source "$TESTS/lib.sh"

expect_status 0 "$REPRISE" record "$PROGRAMS/reserved_segment"
expect_match 'warning: shmat fails with EINVAL on 0x550000000000 .*reserved' "$STDERR"
expect_match 'warning: shmat fails with ENOMEM on 0x79000000 .*reserved' "$STDERR"
expect_replay
