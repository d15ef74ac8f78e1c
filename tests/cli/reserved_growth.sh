#!/bin/bash
# Memory that would grow into a reserved range fails where the program sees it, with one warning.
source "$TESTS/lib.sh"

# Usage: expect_refusal CALL ADDRESS COMMAND...
expect_refusal() {
    for counter in soft none; do
        expect_status 0 "$REPRISE" record --counter $counter "${@:3}"
        expect_equal 1 "$(grep -c '^reprise: warning' "$STDERR")"
        expect_match "$1 fails with ENOMEM on $2 .* reserved" "$STDERR"
        expect_replay
    done
}

expect_refusal brk 0x79000000 "$PROGRAMS/grow_into_reserved" brk
expect_refusal mremap 0x79000000 "$PROGRAMS/grow_into_reserved" mremap
expect_refusal mmap 0x79000000 "$PROGRAMS/grow_into_reserved" 32bit
expect_refusal brk 0x550000000000 "$PROGRAMS/heap_below_zone"
